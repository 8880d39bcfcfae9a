#include "driver/vmm.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/host_location.h"
#include "base/message.h"
#include "base/units.h"
#include "driver/mem.h"

#define NOT_READY_LIMIT_MS 5000

static CUmemAllocationProp
properties_on(int device)
{
	return (CUmemAllocationProp){
		.type = CU_MEM_ALLOCATION_TYPE_PINNED,
		.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
	};
}

bool
vmm_is_supported(int device)
{
	return driver_attribute(
		device,
		CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
}

const char *
vmm_open(struct vmm *vmm, int device, uint64_t page_bytes)
{
	*vmm = (struct vmm){0};
	if (!vmm_is_supported(device))
		return "it has no virtual memory management";

	vmm->properties = properties_on(device);
	vmm->properties.allocFlags.gpuDirectRDMACapable = driver_attribute(
		device,
		CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);

	if (driver_attribute(
		    device,
		    CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED))
		vmm->properties.requestedHandleTypes =
			CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

	size_t granularity;
	if (driver.mem_granularity(&granularity, &vmm->properties,
				   CU_MEM_ALLOC_GRANULARITY_MINIMUM) !=
		    CUDA_SUCCESS ||
	    granularity == 0 || (granularity & (granularity - 1)) != 0)
		return "the driver gives no usable page size";
	vmm->page_bytes = max_u64(granularity, page_bytes);

	struct va_range probe;
	if (vmm_reserve(vmm, &probe, 2 * vmm->page_bytes, vmm->page_bytes) !=
	    CUDA_SUCCESS)
		return "the driver reserves no addresses";
	vmm_unreserve(&probe);

	vmm_add_device(vmm, device);
	return NULL;
}

static int
read_attribute(int device, int attribute)
{
	return driver_attribute(device, (CUdevice_attribute)attribute);
}

/* With export or RDMA flags, many drivers refuse them. */
static CUmemAllocationProp
host_properties(const struct vmm *vmm)
{
	return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
				     .location = vmm->host};
}

const char *
vmm_open_host(struct vmm *vmm)
{
	int version = 0;
	driver.get_version(&version);
	struct host_location host = host_location_of(
		vmm->properties.location.id, version, read_attribute);
	if (!host.type)
		return "its driver cannot map host memory";
	vmm->host = (CUmemLocation){.type = (CUmemLocationType)host.type,
				    .id = host.id};
	CUmemAllocationProp properties = host_properties(vmm);
	size_t granularity;
	if (driver.mem_granularity(&granularity, &properties,
				   CU_MEM_ALLOC_GRANULARITY_MINIMUM) !=
		    CUDA_SUCCESS ||
	    granularity == 0 || vmm->page_bytes % granularity != 0)
		return "the driver gives no usable size for host pages";
	return NULL;
}

CUresult
vmm_probe_for_result(int device, uint64_t size_bytes)
{
	CUmemAllocationProp properties = properties_on(device);
	CUmemGenericAllocationHandle handle;
	size_bytes = native_cost_bytes(max_u64(size_bytes, NATIVE_PAGE_BYTES));
	CUresult result =
		driver.mem_create(&handle, size_bytes, &properties, 0);
	return result != CUDA_SUCCESS || vmm_release(handle)
		       ? result
		       : CUDA_ERROR_UNKNOWN;
}

bool
vmm_probe(int device, uint64_t size_bytes)
{
	return vmm_probe_for_result(device, size_bytes) == CUDA_SUCCESS;
}

CUresult
vmm_reserve(const struct vmm *vmm, struct va_range *va, uint64_t wanted_bytes,
	    uint64_t least_bytes)
{
	CUdeviceptr start;
	uint64_t size_bytes;
	for (;; wanted_bytes /= 2) {
		size_bytes = round_up(max_u64(wanted_bytes, least_bytes),
				      vmm->page_bytes);
		if (driver.address_reserve(&start, size_bytes, vmm->page_bytes,
					   0, 0) == CUDA_SUCCESS)
			break;
		if (wanted_bytes <= least_bytes)
			return CUDA_ERROR_OUT_OF_MEMORY;
	}

	*va = (struct va_range){
		.start = start,
		.size_bytes = size_bytes,
		.pages = calloc(size_bytes / vmm->page_bytes,
				sizeof(*va->pages)),
	};
	if (!va->pages) {
		vmm_unreserve(va);
		return CUDA_ERROR_OUT_OF_MEMORY;
	}
	return CUDA_SUCCESS;
}

void
vmm_unreserve(struct va_range *va)
{
	DRIVER_UNDO(driver.address_free(va->start, va->size_bytes));
	free(va->pages);
	va->pages = NULL;
}

CUresult
vmm_create(const struct vmm *vmm, uint64_t size_bytes,
	   CUmemGenericAllocationHandle *page)
{
	CUresult result =
		driver.mem_create(page, size_bytes, &vmm->properties, 0);
	if (result != CUDA_SUCCESS || *page < VMM_LOWEST_TAG)
		return result;
	vmm_release(*page);
	return CUDA_ERROR_NOT_SUPPORTED;
}

/* A handle may need all 64 bits, so a spilled page's entry points to it. */
static CUmemGenericAllocationHandle *
record_of(CUmemGenericAllocationHandle entry)
{
	return (CUmemGenericAllocationHandle *)(uintptr_t)(entry &
							   ~VMM_TAG_MASK);
}

static CUmemGenericAllocationHandle
handle_of(CUmemGenericAllocationHandle entry)
{
	return vmm_is_spilled(entry) ? *record_of(entry) : entry;
}

CUresult
vmm_create_on_host(const struct vmm *vmm, CUmemGenericAllocationHandle *entry)
{
	CUmemAllocationProp properties = host_properties(vmm);
	CUmemGenericAllocationHandle *record = malloc(sizeof(*record));
	CUresult result = !record || (uintptr_t)record & VMM_TAG_MASK
				  ? CUDA_ERROR_OUT_OF_MEMORY
				  : driver.mem_create(record, vmm->page_bytes,
						      &properties, 0);
	if (result == CUDA_SUCCESS)
		*entry = VMM_TAG_SPILLED | (uintptr_t)record;
	else
		free(record);
	return result;
}

bool
vmm_release(CUmemGenericAllocationHandle page)
{
	CUresult result = DRIVER_UNDO(driver.mem_release(handle_of(page)));
	if (vmm_is_spilled(page))
		free(record_of(page));
	if (result == CUDA_SUCCESS)
		return true;
	WARN_ONCE(
		"the driver would not take back a page (%s); it stays charged",
		driver_error_name(result));
	return false;
}

struct span
vmm_handle_span(const struct vmm *vmm, const struct va_range *va,
		uint64_t address)
{
	unsigned shift = (unsigned)__builtin_ctzll(vmm->page_bytes);
	size_t first = (address - va->start) >> shift;
	size_t end = first + 1;
	while (first > 0 && va->pages[first - 1] == va->pages[first])
		first--;
	while (end < va->size_bytes >> shift &&
	       va->pages[end] == va->pages[first])
		end++;
	return (struct span){va->start + (first << shift),
			     va->start + (end << shift)};
}

struct span
vmm_first_run(const struct vmm *vmm, const struct va_range *va,
	      struct span part,
	      bool (*is_such)(CUmemGenericAllocationHandle entry))
{
	while (part.start < part.end &&
	       !is_such(*vmm_page_at(vmm, va, part.start)))
		part.start += vmm->page_bytes;
	struct span run = {part.start, part.start};
	while (run.end < part.end && is_such(*vmm_page_at(vmm, va, run.end)))
		run.end += vmm->page_bytes;
	return run;
}

static bool
is_no_hole(CUmemGenericAllocationHandle entry)
{
	return entry != 0;
}

struct span
vmm_first_mapped_run(const struct vmm *vmm, const struct va_range *va,
		     struct span part)
{
	return vmm_first_run(vmm, va, part, is_no_hole);
}

/* One call may unmap several handles, as in NVIDIA's vectorAddMMAP sample. */
CUresult
vmm_unmap(struct span span)
{
	return span_bytes(span) == 0 ? CUDA_SUCCESS
				     : DRIVER_UNDO(driver.mem_unmap(
					       span.start, span_bytes(span)));
}

void
vmm_enter(struct vmm *vmm, struct va_range *va, struct span span,
	  const CUmemGenericAllocationHandle *handles, uint64_t handle_bytes)
{
	for (uint64_t at = span.start; at < span.end; at += vmm->page_bytes)
		*vmm_page_at(vmm, va, at) =
			handles[(at - span.start) / handle_bytes];
	vmm->has_mapped |= span_bytes(span) > 0;
}

void
vmm_withdraw(const struct vmm *vmm, struct va_range *va, struct span span,
	     CUmemGenericAllocationHandle *pages)
{
	CUmemGenericAllocationHandle *entries =
		vmm_page_at(vmm, va, span.start);
	size_t bytes = span_bytes(span) / vmm->page_bytes * sizeof(*entries);
	memcpy(pages, entries, bytes);
	memset(entries, 0, bytes);
}

/* WSL2's driver sometimes answers that it is not ready, until asked again. */
CUresult
vmm_set_access(const struct vmm *vmm, struct span span)
{
	if (span_bytes(span) == 0)
		return CUDA_SUCCESS;
	struct backoff backoff = {.limit_ms = NOT_READY_LIMIT_MS};
	CUresult result;
	do
		result = driver.mem_set_access(span.start, span_bytes(span),
					       vmm->access, vmm->access_count);
	while (result == CUDA_ERROR_NOT_READY && backoff_sleep(&backoff));
	return result;
}

CUresult
vmm_set_read_only(const struct vmm *vmm, struct span span)
{
	struct vmm reader = *vmm;
	for (size_t i = 0; i < reader.access_count; i++)
		reader.access[i].flags = CU_MEM_ACCESS_FLAGS_PROT_READ;
	return vmm_set_access(&reader, span);
}

CUresult
vmm_catch_up_access(const struct vmm *vmm, const struct vmm *copy,
		    struct span span)
{
	return vmm->access_count == copy->access_count
		       ? CUDA_SUCCESS
		       : vmm_set_access(vmm, span);
}

CUresult
vmm_map_noting(const struct vmm *vmm, struct span span,
	       const CUmemGenericAllocationHandle *handles,
	       uint64_t handle_bytes, struct span *left)
{
	CUresult result = CUDA_SUCCESS;
	struct span mapped = {span.start, span.start};
	for (; mapped.end < span.end; mapped.end += handle_bytes) {
		result = driver.mem_map(mapped.end, handle_bytes, 0,
					handle_of(*handles++), 0);
		if (result != CUDA_SUCCESS)
			break;
	}
	if (result == CUDA_SUCCESS)
		result = vmm_set_access(vmm, span);
	if (result != CUDA_SUCCESS && vmm_unmap(mapped) != CUDA_SUCCESS)
		*left = mapped;
	return result;
}

CUresult
vmm_map(const struct vmm *vmm, struct span span,
	const CUmemGenericAllocationHandle *handles, uint64_t handle_bytes)
{
	return vmm_map_noting(vmm, span, handles, handle_bytes,
			      &(struct span){0});
}

bool
vmm_simplify(struct vmm *vmm, CUresult failure)
{
	if (vmm->has_mapped || failure == CUDA_ERROR_OUT_OF_MEMORY ||
	    !vmm->properties.allocFlags.gpuDirectRDMACapable)
		return false;
	message(LEVEL_WARN,
		"device %d advertises RDMA for mapped memory, but the driver answered %s; going on without RDMA",
		vmm->properties.location.id, driver_error_name(failure));
	vmm->properties.allocFlags.gpuDirectRDMACapable = 0;
	return true;
}

CUresult
vmm_add_device(struct vmm *vmm, int device)
{
	for (size_t i = 0; i < vmm->access_count; i++)
		if (vmm->access[i].location.id == device)
			return CUDA_SUCCESS;

	if (vmm->access_count == VMM_DEVICE_LIMIT)
		return CUDA_ERROR_TOO_MANY_PEERS;
	vmm->access[vmm->access_count++] = (CUmemAccessDesc){
		.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device},
		.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
	};
	return CUDA_SUCCESS;
}

void
vmm_remove_device(struct vmm *vmm, int device)
{
	for (size_t i = 1; i < vmm->access_count; i++)
		if (vmm->access[i].location.id == device)
			vmm->access[i] = vmm->access[--vmm->access_count];
}

CUresult
vmm_refresh_access(const struct vmm *vmm, const struct va_range *va)
{
	for (struct span rest = vmm_span_of(va); rest.start < rest.end;) {
		struct span run = vmm_first_run(vmm, va, rest, vmm_is_present);
		rest.start = run.end;
		CUresult result = vmm_set_access(vmm, run);
		if (result != CUDA_SUCCESS)
			return result;
	}
	return CUDA_SUCCESS;
}
