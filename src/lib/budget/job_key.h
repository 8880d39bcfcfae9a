/* job_key.h: which processes are ranks of one job. */
#pragma once

#include <stdint.h>

/*
 * Processes that agree in either key belong together. A key of 0 matches none.
 * `launch` comes from the variables that torchrun, mpirun, srun or Ray set.
 * `family` names the process that made this one by fork() alone, or through
 * Python's multiprocessing, or else this process itself.
 */
void job_key_read(uint32_t *launch, uint32_t *family);
