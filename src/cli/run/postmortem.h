/* postmortem.h: prints the stats of a job's processes that were killed. */
#pragma once

/* Marks the processes that start from now on as this run's. */
void postmortem_mark_run(void);

/* Prints on stderr. It says nothing of a process that wrote its summary. */
void postmortem_print(void);
