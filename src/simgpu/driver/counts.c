#include "counts.h"

#include <pthread.h>

#define TABLES 64

static struct counts tables[TABLES];
static atomic_int tables_used; /* None beyond these has ever been taken. */
static struct counts shared;   /* For the threads that found none free. */

static pthread_key_t thread_end;
static bool has_key;

static void
leave_table(void *table)
{
	caller.counts = NULL;
	((struct counts *)table)->is_taken = false;
}

static void
make_key(void)
{
	has_key = pthread_key_create(&thread_end, leave_table) == 0;
}

static struct counts *
take_table(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, make_key);
	for (int i = 0; has_key && i < TABLES; i++) {
		if (atomic_exchange(&tables[i].is_taken, true))
			continue;
		int used = tables_used;
		while (used <= i && !atomic_compare_exchange_weak(&tables_used,
								  &used, i + 1))
			;
		pthread_setspecific(thread_end, &tables[i]);
		return &tables[i];
	}
	return NULL;
}

void
counts_add_without_table(enum row row)
{
	shared.by_row[row]++;
	/* Once, because an ending thread could not give a second one back. */
	if (!caller.has_sought_counts)
		caller.counts = take_table();
	caller.has_sought_counts = true;
}

uint64_t
counts_sum(enum row row)
{
	uint64_t sum = shared.by_row[row];
	for (int i = 0, used = tables_used; i < used; i++)
		sum += tables[i].by_row[row];
	return sum;
}
