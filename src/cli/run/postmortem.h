/* postmortem.h: prints the figures of a job's processes that were killed. */
#pragma once

/* Marks the processes that start from now on as this run's. */
void last_words_expect(void);

/* Prints on stderr. It says nothing of a process that wrote its summary. */
void last_words_print(void);
