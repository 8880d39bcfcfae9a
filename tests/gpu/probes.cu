/*
 * Questions for the driver, which take more memory or more kernels than the
 * doctor allows itself. No pool is involved, and no answer is wrong.
 *
 * With no argument it lists the probes, and with a name it runs one. Each
 * answer is a line of three fields with tabs between: "kernel" if it rests on
 * what a kernel did and "driver" otherwise, the question, and the answer.
 */
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda.h>
#include <vector>

#define REFUSED 3
#define USAGE 64
#define UNSUPPORTED 69

/* The headers of CUDA 12.0 name none of these. */
#define HOST_LOCATION CUmemLocationType(2)
#define HOST_NUMA_LOCATION CUmemLocationType(3)
#define HOST_NUMA_PAGES_ATTRIBUTE CUdevice_attribute(141)
#define HOST_PAGES_ATTRIBUTE CUdevice_attribute(145)

#define ANSWER(source, question, format, ...)                                  \
	printf("%s\t%s\t" format "\n", source, question, __VA_ARGS__)
#define OK(call) require(call, #call)

static const size_t page_bytes = 2 << 20;
static const size_t page_words = page_bytes / sizeof(unsigned);
static const double gib = 1 << 30;
static const int blocks = 256;
static const int threads = 256;

static CUstream stream;
static unsigned *mismatch_count;

static void
refuse(const char *call, const char *error)
{
	ANSWER("driver", "where does it stop", "%.*s gave %s",
	       (int)strcspn(call, "("), call, error);
	exit(REFUSED);
}

static void
require(CUresult result, const char *call)
{
	const char *name = "an unknown error";
	if (result == CUDA_SUCCESS)
		return;
	cuGetErrorName(result, &name);
	refuse(call, name ? name : "an unknown error");
}

static void
require(cudaError_t error, const char *call)
{
	if (error != cudaSuccess)
		refuse(call, cudaGetErrorName(error));
}

static const char *
yes_or_no(bool answer)
{
	return answer ? "yes" : "no";
}

static double
now_s()
{
	using namespace std::chrono;
	return duration<double>(steady_clock::now().time_since_epoch()).count();
}

static int
attribute(CUdevice_attribute which)
{
	int value = 0;
	return cuDeviceGetAttribute(&value, which, 0) ? 0 : value;
}

static size_t
free_bytes()
{
	size_t free, total;
	OK(cuMemGetInfo(&free, &total));
	return free;
}

static CUdeviceptr
reserve(size_t page_count)
{
	CUdeviceptr start;
	OK(cuMemAddressReserve(&start, page_count * page_bytes, page_bytes, 0,
			       0));
	return start;
}

static CUmemGenericAllocationHandle
new_page(CUmemLocationType location = CU_MEM_LOCATION_TYPE_DEVICE)
{
	CUmemAllocationProp properties = {};
	properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
	properties.location.type = location;
	CUmemGenericAllocationHandle page;
	OK(cuMemCreate(&page, page_bytes, &properties, 0));
	return page;
}

static void
set_access(CUdeviceptr start, size_t page_count,
	   CUmemAccess_flags flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
{
	CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, flags};
	OK(cuMemSetAccess(start, page_count * page_bytes, &access, 1));
}

/* The pages live as long as their mappings. */
static void
map_new_pages(CUdeviceptr start, size_t page_count,
	      CUmemLocationType location = CU_MEM_LOCATION_TYPE_DEVICE)
{
	for (size_t i = 0; i < page_count; i++) {
		CUmemGenericAllocationHandle page = new_page(location);
		OK(cuMemMap(start + i * page_bytes, page_bytes, 0, page, 0));
		OK(cuMemRelease(page));
	}
	set_access(start, page_count);
}

static void
unmap_pages(CUdeviceptr start, size_t page_count)
{
	for (size_t i = 0; i < page_count; i++)
		OK(cuMemUnmap(start + i * page_bytes, page_bytes));
}

__global__ static void
fill(unsigned *words, size_t count, unsigned value)
{
	size_t step = (size_t)gridDim.x * blockDim.x;
	for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
	     i += step)
		words[i] = value;
}

__global__ static void
add_one(unsigned *words, size_t count)
{
	size_t step = (size_t)gridDim.x * blockDim.x;
	for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
	     i += step)
		atomicAdd(&words[i], 1u);
}

__global__ static void
compare(const unsigned *words, size_t count, unsigned value,
	unsigned *mismatches)
{
	size_t step = (size_t)gridDim.x * blockDim.x;
	for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
	     i += step)
		if (words[i] != value)
			atomicOr(mismatches, 1u);
}

static void
queue_fill(CUdeviceptr start, size_t count, unsigned value)
{
	fill<<<blocks, threads, 0, stream>>>((unsigned *)start, count, value);
	OK(cudaGetLastError());
}

static void
queue_add_one(CUdeviceptr start, size_t count)
{
	add_one<<<blocks, threads, 0, stream>>>((unsigned *)start, count);
	OK(cudaGetLastError());
}

static void
queue_compare(CUdeviceptr start, size_t count, unsigned value)
{
	compare<<<blocks, threads, 0, stream>>>((const unsigned *)start, count,
						value, mismatch_count);
	OK(cudaGetLastError());
}

static bool
copy_finds(CUdeviceptr start, size_t count, unsigned value)
{
	std::vector<unsigned> words(count);
	OK(cuMemcpyDtoHAsync(words.data(), start, count * sizeof(unsigned),
			     stream));
	OK(cuStreamSynchronize(stream));
	return words == std::vector<unsigned>(count, value);
}

/* Of the comparisons that were queued since the last call. */
static bool
all_matched()
{
	bool matched = copy_finds((CUdeviceptr)mismatch_count, 1, 0);
	OK(cuMemsetD32Async((CUdeviceptr)mismatch_count, 0, 1, stream));
	return matched;
}

static CUgraphExec
capture(void (*queue)(CUdeviceptr), CUdeviceptr start)
{
	CUgraph graph;
	CUgraphExec executable;
	OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
	queue(start);
	OK(cuStreamEndCapture(stream, &graph));
	OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
	return executable;
}

/* Pages are copied to the host and released, and new ones take their place. */
static void
round_trip()
{
	const size_t page_count = 128, size_bytes = page_count * page_bytes;
	CUdeviceptr start = reserve(page_count);
	void *saved;
	OK(cuMemAllocHost(&saved, size_bytes));
	map_new_pages(start, page_count);
	for (unsigned i = 0; i < page_count; i++)
		OK(cuMemsetD32Async(start + i * page_bytes, 100 + i, page_words,
				    stream));
	CUgraphExec copy = capture(
		[](CUdeviceptr first) {
			OK(cuMemcpyDtoDAsync(first + page_bytes, first,
					     page_bytes, stream));
		},
		start);
	CUgraphExec kernel = capture(
		[](CUdeviceptr first) { queue_add_one(first, page_words); },
		start);
	/* A graph that has run is the likelier to remember its pages. */
	OK(cuGraphLaunch(copy, stream));
	OK(cuGraphLaunch(kernel, stream));
	OK(cuMemsetD32Async(start, 7, page_words, stream));
	OK(cuStreamSynchronize(stream));

	double start_s = now_s();
	set_access(start, page_count, CU_MEM_ACCESS_FLAGS_PROT_READ);
	OK(cuMemcpyDtoH(saved, start, size_bytes));
	unmap_pages(start, page_count);
	double out_s = now_s() - start_s;

	start_s = now_s();
	map_new_pages(start, page_count);
	double back_s = now_s() - start_s;
	unsigned first_word;
	OK(cuMemcpyDtoH(&first_word, start, sizeof(first_word)));
	ANSWER("driver", "are new pages uniform",
	       "%s; the first word is 0x%08x",
	       yes_or_no(copy_finds(start, 8 * page_words, first_word)),
	       first_word);
	start_s = now_s();
	OK(cuMemcpyHtoDAsync(start, saved, size_bytes, stream));
	OK(cuStreamSynchronize(stream));
	back_s += now_s() - start_s;
	ANSWER("driver", "how long does it take through pinned memory",
	       "%.3f s/GiB out, %.3f s/GiB back", out_s * gib / size_bytes,
	       back_s * gib / size_bytes);

	bool is_intact = true;
	for (unsigned i = 2; i < page_count; i++)
		is_intact &=
			copy_finds(start + i * page_bytes, page_words, 100 + i);
	ANSWER("driver", "do the bytes of read-only pages come back", "%s",
	       yes_or_no(is_intact));
	OK(cuGraphLaunch(copy, stream));
	ANSWER("driver", "does an earlier graph's copy reach the new pages",
	       "%s", yes_or_no(copy_finds(start + page_bytes, page_words, 7)));
	OK(cuGraphLaunch(kernel, stream));
	ANSWER("kernel", "does an earlier graph's kernel reach them", "%s",
	       yes_or_no(copy_finds(start, page_words, 8)));
}

/* One range, whose first page is on the card and the rest in host memory. */
static void
pages_on_host(CUdevice_attribute support, CUmemLocationType location)
{
	if (!attribute(support))
		exit(UNSUPPORTED);
	const size_t host_pages = 128, host_words = host_pages * page_words;
	CUdeviceptr start = reserve(1 + host_pages), host = start + page_bytes;
	map_new_pages(start, 1);
	map_new_pages(host, host_pages, location);

	unsigned type = 0;
	OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
				 host));
	ANSWER("driver", "what does a pointer query call them", "%s memory",
	       type == CU_MEMORYTYPE_DEVICE ? "device" : "host");
	OK(cuMemsetD32Async(host, 1, page_words, stream));
	ANSWER("driver", "do fills and copies reach them", "%s",
	       yes_or_no(copy_finds(host, page_words, 1)));

	queue_compare(host, page_words, 2);
	ANSWER("kernel", "does the comparison see a planted difference", "%s",
	       yes_or_no(!all_matched()));
	queue_fill(start, page_words + host_words, 2);
	queue_compare(start, 2 * page_words, 2);
	ANSWER("kernel", "do kernels write and read a mixed range", "%s",
	       yes_or_no(all_matched() && copy_finds(host, page_words, 2)));
	double start_s = now_s();
	queue_compare(host, host_words, 2);
	OK(cuStreamSynchronize(stream));
	ANSWER("kernel", "how fast does a kernel read them", "%.1f GiB/s",
	       host_pages * page_bytes / gib / (now_s() - start_s));
	queue_add_one(host, page_words);
	ANSWER("kernel", "do atomics work on them", "%s",
	       yes_or_no(copy_finds(host, page_words, 3)));

	OK(cuMemsetD32Async(start, 4, 2 * page_words, stream));
	ANSWER("driver", "do fills and copies span a mixed range", "%s",
	       yes_or_no(copy_finds(start, 2 * page_words, 4)));
}

/* Most of the card as pages of 2 MiB, or as many as a few seconds allow. */
static void
many_pages()
{
	const size_t batch = 256;
	const double limit_s = 4;
	size_t before_bytes = free_bytes();
	size_t most_pages = before_bytes / 10 * 9 / page_bytes;
	if (most_pages < batch)
		exit(UNSUPPORTED);
	CUdeviceptr start = reserve(most_pages);

	std::vector<double> page_us;
	size_t count = 0;
	for (double end_s = now_s() + limit_s;
	     count + batch <= most_pages && now_s() < end_s; count += batch) {
		double start_s = now_s();
		map_new_pages(start + count * page_bytes, batch);
		page_us.push_back((now_s() - start_s) * 1e6 / batch);
	}
	ANSWER("driver", "does a new page cost more as they add up",
	       "%.1f us at first, %.1f us at %zu pages, %.1f us at worst",
	       page_us.front(), page_us.back(), count,
	       *std::max_element(page_us.begin(), page_us.end()));
	ANSWER("driver", "what does the card lose beside them", "%.1f MiB",
	       ((double)before_bytes - free_bytes() - count * page_bytes) /
		       (1 << 20));

	double start_s = now_s();
	size_t gone = 0;
	for (; gone < count && now_s() < start_s + limit_s / 2; gone += batch)
		unmap_pages(start + gone * page_bytes, batch);
	ANSWER("driver", "what does giving one back cost",
	       "%.1f us, over %zu pages", (now_s() - start_s) * 1e6 / gone,
	       gone);
}

static const struct {
	const char *name;
	void (*run)();
} probes[] = {
	{"round_trip", round_trip},
	{"many_pages", many_pages},
	{"host_pages",
	 [] { pages_on_host(HOST_PAGES_ATTRIBUTE, HOST_LOCATION); }},
	{"host_numa_pages",
	 [] { pages_on_host(HOST_NUMA_PAGES_ATTRIBUTE, HOST_NUMA_LOCATION); }},
};

static void
start_cuda()
{
	if (cudaFree(nullptr) != cudaSuccess ||
	    !attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED))
		exit(UNSUPPORTED);
	OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	OK(cudaMalloc(&mismatch_count, sizeof(unsigned)));
	OK(cuMemsetD32Async((CUdeviceptr)mismatch_count, 0, 1, stream));
	/* A first launch loads code, which neither a timing nor a graph wants.
	 */
	queue_fill(0, 0, 0);
	queue_add_one(0, 0);
	queue_compare(0, 0, 0);
	OK(cuStreamSynchronize(stream));
}

int
main(int argc, char **argv)
{
	/* A crash keeps the answers before it. */
	setlinebuf(stdout);
	for (const auto &probe : probes) {
		if (argc == 1) {
			puts(probe.name);
		} else if (strcmp(argv[1], probe.name) == 0) {
			start_cuda();
			probe.run();
			return 0;
		}
	}
	return argc == 1 ? 0 : USAGE;
}
