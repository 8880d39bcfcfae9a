/*
 * commands.h: serves `vrampool release`, `limit`, `sleep` and `wake`. It is for
 * the background thread, which holds no lock here.
 */
#pragma once

#include <stdbool.h>

/* `publish` brings the state file's figures up to date before a reply. */
void commands_serve(void (*publish)(void));

/* Whether a request has been taken, and its reply is yet to come. */
bool commands_owe_reply(void);
