#include "device/exports.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hash.h"
#include "base/list.h"

/* Our own opening of a file that exports are openings of, to see their locks.
 */
struct probe {
	struct hash_link link; /* By inode. */
	dev_t file_system;
	int file;
	size_t export_count;
};

struct export
{
	struct export *next;
	struct probe *probe;
	off_t offset;
};

struct kept_charge {
	struct list link;
	struct export *exports;
	struct device *device;
	uint64_t charged_bytes;
};

static struct mutex lock = MUTEX(LOCK_TABLE); /* It guards everything. */
static struct hash probes;
static struct list charges = {&charges, &charges};
static atomic_size_t charge_count;

/* Opening and closing are cancellation points; the driver's calls are not. */
static int
enter(void)
{
	int cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	mutex_lock(&lock);
	return cancel_state;
}

static void
leave(int cancel_state)
{
	mutex_unlock(&lock);
	pthread_setcancelstate(cancel_state, NULL);
}

/* False if the job has closed our descriptor, whose number is then its own. */
static bool
is_intact(const struct probe *probe)
{
	struct stat facts;
	return fstat(probe->file, &facts) == 0 &&
	       facts.st_ino == probe->link.key &&
	       facts.st_dev == probe->file_system;
}

static struct probe *
open_probe_locked(int file)
{
	struct stat facts;
	if (fstat(file, &facts) != 0)
		return NULL;
	struct hash_link *link = hash_find(&probes, facts.st_ino);
	for (; link; link = hash_find_next(link)) {
		struct probe *known = CONTAINER_OF(link, struct probe, link);
		if (known->file_system == facts.st_dev && is_intact(known))
			return known;
	}

	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	struct probe *probe = malloc(sizeof(*probe));
	int opened = probe ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (opened < 0) {
		free(probe);
		return NULL;
	}
	*probe = (struct probe){.file_system = facts.st_dev, .file = opened};
	hash_insert(&probes, &probe->link, facts.st_ino);
	return probe;
}

static struct flock
byte_lock(short type, off_t offset)
{
	return (struct flock){.l_type = type, .l_start = offset, .l_len = 1};
}

static bool
is_open_locked(const struct export *export)
{
	struct flock query = byte_lock(F_WRLCK, export->offset);
	return is_intact(export->probe) &&
	       fcntl(export->probe->file, F_OFD_GETLK, &query) == 0 &&
	       query.l_type != F_UNLCK;
}

static void
drop_closed_locked(struct export **exports)
{
	while (*exports) {
		struct export *export = *exports;
		if (is_open_locked(export)) {
			exports = &export->next;
			continue;
		}
		struct probe *probe = export->probe;
		*exports = export->next;
		free(export);
		if (--probe->export_count > 0)
			continue;
		if (is_intact(probe))
			close(probe->file);
		hash_remove(&probes, &probe->link);
		free(probe);
	}
}

void
exports_watch(struct export **exports, int file)
{
	/* The exports of all processes may be openings of one device file. */
	uint64_t random;
	int cancel_state = enter();
	drop_closed_locked(exports);
	struct export *export = malloc(sizeof(*export));
	bool is_marked = export && getrandom(&random, sizeof(random), 0) ==
					   sizeof(random);
	struct flock mark =
		byte_lock(F_RDLCK, is_marked ? (off_t)(random >> 2) : 0);
	struct probe *probe = is_marked && fcntl(file, F_OFD_SETLK, &mark) == 0
				      ? open_probe_locked(file)
				      : NULL;
	if (probe) {
		*export = (struct export){*exports, probe, mark.l_start};
		*exports = export;
		probe->export_count++;
	} else {
		free(export);
	}
	leave(cancel_state);
}

bool
exports_keep_charge(struct export *exports, struct device *device,
		    uint64_t charged_bytes)
{
	if (!exports)
		return false;
	int cancel_state = enter();
	drop_closed_locked(&exports);
	struct kept_charge *charge = exports ? malloc(sizeof(*charge)) : NULL;
	if (charge) {
		*charge = (struct kept_charge){.exports = exports,
					       .device = device,
					       .charged_bytes = charged_bytes};
		list_append(&charges, &charge->link);
		charge_count++;
	}
	leave(cancel_state);
	return charge;
}

void
exports_collect(void)
{
	if (charge_count == 0)
		return;
	int cancel_state = enter();
	LIST_FOR_EACH (link, &charges) {
		struct kept_charge *charge =
			CONTAINER_OF(link, struct kept_charge, link);
		drop_closed_locked(&charge->exports);
		if (charge->exports)
			continue;
		budget_release(&charge->device->budget, charge->charged_bytes);
		list_remove(link);
		charge_count--;
		free(charge);
	}
	leave(cancel_state);
}
