/*
 * Each process owns a seat: one counter per card, and a lock on one byte of
 * the file, which the kernel drops when the process dies. A card's use is the
 * sum over the seats, so no kill or stop can leave a total half updated.
 */
#include "ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base.h"
#include "settings.h"

#define SEATS 1024
#define CHARGE_ATTEMPTS 4

struct account {
	_Atomic uint64_t peak_bytes;
	_Atomic uint64_t credit_count;
	_Atomic uint64_t seat_bytes[SEATS];
};

/* A file of zeros is a valid, empty ledger. */
struct ledger {
	_Atomic uint64_t signature; /* Of the list of cards. */
	_Atomic int seats_used;
	_Atomic int pids[SEATS]; /* As each process knows its own. */
	struct account accounts[];
};

static struct ledger *ledger;
static int file = -1;
static int own_seat;
static _Atomic int seated_pid; /* A forked child has no seat. */

/* Process locks, unlike those of an open file, do not pass to a child. */
static bool
lock_seat(int seat, short type)
{
	struct flock lock = {.l_type = type,
			     .l_whence = SEEK_SET,
			     .l_start = seat,
			     .l_len = 1};
	return fcntl(file, F_SETLK, &lock) == 0;
}

static void
clear_seat(int seat)
{
	for (int card = 0; card < settings.card_count; card++)
		ledger->accounts[card].seat_bytes[seat] = 0;
}

static bool
take_seat(void)
{
	while (own_seat < SEATS && !lock_seat(own_seat, F_WRLCK))
		own_seat++;
	if (own_seat == SEATS)
		return false;
	clear_seat(own_seat);
	int used = ledger->seats_used;
	while (used <= own_seat &&
	       !atomic_compare_exchange_weak(&ledger->seats_used, &used,
					     own_seat + 1))
		;
	return true;
}

static uint64_t
capacity_bytes(int card)
{
	return settings.card_bytes[card] + settings.spill_bytes;
}

static bool
agree_on_cards(void)
{
	uint64_t ours = 0;
	for (int card = 0; card < settings.card_count; card++)
		ours = mix(ours + capacity_bytes(card)) | 1;
	uint64_t theirs = 0;
	return atomic_compare_exchange_strong(&ledger->signature, &theirs,
					      ours) ||
	       theirs == ours;
}

/* Returns 0 or an errno value. */
static int
map_file(size_t size)
{
	char path[PATH_MAX];
	if (snprintf(path, sizeof(path), "%s/simgpu-cards",
		     settings.state_folder) >= (int)sizeof(path))
		return ENAMETOOLONG;
	file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	if (file < 0)
		return errno;
	/* Processes that start together all ask for the same size. */
	if (lseek(file, 0, SEEK_END) < (off_t)size &&
	    ftruncate(file, (off_t)size) != 0)
		return errno;
	ledger = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	return ledger == MAP_FAILED ? errno : 0;
}

bool
ledger_open(void)
{
	const char *folder = settings.state_folder;
	size_t size = sizeof(struct ledger) +
		      (size_t)settings.card_count * sizeof(struct account);
	if (!folder) {
		ledger = must_calloc(1, size);
		ledger->seats_used = 1;
		return true;
	}

	int error = map_file(size);
	if (error)
		say("SIMGPU_STATE=%s is not a usable folder: %s", folder,
		    strerror(error));
	else if (!agree_on_cards())
		say("SIMGPU_STATE=%s holds other cards than SIMGPU_CARDS lists",
		    folder);
	else
		return true;
	return false;
}

bool
ledger_join(void)
{
	if (file >= 0 && !take_seat()) {
		say("SIMGPU_STATE=%s cannot be locked, or has %d processes already",
		    settings.state_folder, SEATS);
		return false;
	}
	seated_pid = ledger->pids[own_seat] = getpid();
	return true;
}

/* Memory that changed hands during a sum would be counted twice. */
static uint64_t
sum_seats(const struct account *account)
{
	uint64_t bytes;
	uint64_t credit_count;
	do {
		credit_count = account->credit_count;
		bytes = 0;
		for (int seat = ledger->seats_used; seat-- > 0;)
			bytes += account->seat_bytes[seat];
	} while (credit_count != account->credit_count);
	return bytes;
}

static uint64_t
sum_living_seats(const struct account *account)
{
	for (int seat = ledger->seats_used; seat-- > 0;) {
		if (seat != own_seat && account->seat_bytes[seat] &&
		    lock_seat(seat, F_WRLCK)) {
			clear_seat(seat);
			lock_seat(seat, F_UNLCK);
		}
	}
	return sum_seats(account);
}

static void
raise_peak(struct account *account, uint64_t used)
{
	uint64_t peak = account->peak_bytes;
	while (used > peak &&
	       !atomic_compare_exchange_weak(&account->peak_bytes, &peak, used))
		;
}

bool
ledger_charge(int card, uint64_t bytes)
{
	struct account *account = &ledger->accounts[card];
	uint64_t total = capacity_bytes(card);
	for (int attempt = 0; attempt < CHARGE_ATTEMPTS; attempt++) {
		/* Only a refusal or a new peak is worth a search for the dead.
		 */
		uint64_t used = sum_seats(account);
		if (used + bytes > account->peak_bytes)
			used = sum_living_seats(account);
		if (used + bytes > total)
			return false;

		/* Of two that race for the last room, at least one sees it. */
		account->seat_bytes[own_seat] += bytes;
		used = sum_seats(account);
		if (used <= total) {
			raise_peak(account, used);
			return true;
		}
		account->seat_bytes[own_seat] -= bytes;
		sched_yield();
	}
	return false;
}

void
ledger_credit(int card, uint64_t bytes)
{
	ledger->accounts[card].seat_bytes[own_seat] -= bytes;
	ledger->accounts[card].credit_count++;
}

uint64_t
ledger_used_bytes(int card)
{
	/* A racing charge may be about to be taken back. */
	return smaller(sum_living_seats(&ledger->accounts[card]),
		       capacity_bytes(card));
}

uint64_t
ledger_peak_bytes(int card)
{
	return ledger->accounts[card].peak_bytes;
}

/* The kernel does not tell a process of its own locks. */
static bool
is_seat_taken(int seat)
{
	if (seated_pid == getpid() && seat == own_seat)
		return true;
	struct flock lock = {.l_type = F_WRLCK,
			     .l_whence = SEEK_SET,
			     .l_start = seat,
			     .l_len = 1};
	return fcntl(file, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool
ledger_next_user(int card, struct simgpu_user *user)
{
	while (user->cursor < ledger->seats_used) {
		int seat = user->cursor++;
		user->pid = ledger->pids[seat];
		user->used_bytes = ledger->accounts[card].seat_bytes[seat];
		if (user->used_bytes > 0 && is_seat_taken(seat))
			return true;
	}
	return false;
}
