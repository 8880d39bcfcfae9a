#include "team.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device.h"

#define ROSTER_MAGIC UINT64_C(0x316d6165746d6973)
#define MOST_CARDS 1024

/* The contents of the team's file. */
struct roster {
	uint64_t magic;
	CUmulticastObjectProp properties;
	_Atomic unsigned joined_count;
	atomic_bool has_card[MOST_CARDS];
};

struct binding {
	struct link link;
	struct memory *memory; /* The binding holds a reference. */
	uint64_t offset;
	uint64_t size;
};

struct team {
	int file;
	struct roster *roster;
	struct list bindings;
};

/* Takes over `file`. */
static struct team *
open_team(int file)
{
	if (file < 0)
		return NULL;
	void *roster = mmap(NULL, sizeof(struct roster), PROT_READ | PROT_WRITE,
			    MAP_SHARED, file, 0);
	if (roster == MAP_FAILED) {
		close(file);
		return NULL;
	}
	struct team *team = must_calloc(1, sizeof(*team));
	team->file = file;
	team->roster = roster;
	return team;
}

struct team *
team_create(const CUmulticastObjectProp *properties)
{
	struct roster roster = {.magic = ROSTER_MAGIC,
				.properties = *properties};
	int file = memfd_create("simgpu-team", MFD_CLOEXEC);
	if (file >= 0 &&
	    pwrite(file, &roster, sizeof(roster), 0) != sizeof(roster)) {
		close(file);
		return NULL;
	}
	return open_team(file);
}

struct team *
team_import(int file)
{
	struct roster roster;
	if (pread(file, &roster, sizeof(roster), 0) != sizeof(roster) ||
	    roster.magic != ROSTER_MAGIC)
		return NULL;
	return open_team(fcntl(file, F_DUPFD_CLOEXEC, 0));
}

int
team_export(const struct team *team)
{
	return fcntl(team->file, F_DUPFD_CLOEXEC, 0);
}

static void
unbind(struct binding *binding)
{
	memory_release(binding->memory);
	list_remove(&binding->link);
	free(binding);
}

void
team_close(struct team *team)
{
	LIST_FOR_EACH (link, &team->bindings)
		unbind(CONTAINER(link, struct binding, link));
	munmap(team->roster, sizeof(*team->roster));
	close(team->file);
	free(team);
}

const CUmulticastObjectProp *
team_properties(const struct team *team)
{
	return &team->roster->properties;
}

bool
team_is_complete(const struct team *team)
{
	return team->roster->joined_count >=
	       team->roster->properties.numDevices;
}

static bool
can_join(int device)
{
	return device_exists(device) && device_card(device) < MOST_CARDS;
}

CUresult
team_add(struct team *team, int device)
{
	if (!can_join(device))
		return CUDA_ERROR_INVALID_DEVICE;
	if (team_is_complete(team) ||
	    atomic_exchange(&team->roster->has_card[device_card(device)], true))
		return CUDA_ERROR_INVALID_VALUE;
	team->roster->joined_count++;
	return CUDA_SUCCESS;
}

CUresult
team_bind(struct team *team, struct memory *memory, uint64_t offset,
	  uint64_t size)
{
	int device = memory->device;
	uint64_t total = team->roster->properties.size;
	if (!can_join(device) || !team->roster->has_card[device_card(device)])
		return CUDA_ERROR_INVALID_DEVICE;
	if (offset > total || size > total - offset)
		return CUDA_ERROR_INVALID_VALUE;
	LIST_FOR_EACH (link, &team->bindings) {
		const struct binding *other =
			CONTAINER(link, struct binding, link);
		if (other->memory->device == device &&
		    other->offset < offset + size &&
		    offset < other->offset + other->size)
			return CUDA_ERROR_INVALID_VALUE;
	}
	struct binding *binding = must_calloc(1, sizeof(*binding));
	*binding = (struct binding){
		.memory = memory, .offset = offset, .size = size};
	memory->references++;
	list_add(&team->bindings, &binding->link);
	return CUDA_SUCCESS;
}

CUresult
team_unbind(struct team *team, int device, uint64_t offset, uint64_t size)
{
	LIST_FOR_EACH (link, &team->bindings) {
		struct binding *binding = CONTAINER(link, struct binding, link);
		if (binding->memory->device == device &&
		    binding->offset == offset && binding->size == size) {
			unbind(binding);
			return CUDA_SUCCESS;
		}
	}
	return CUDA_ERROR_INVALID_VALUE;
}
