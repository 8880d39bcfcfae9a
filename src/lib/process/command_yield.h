/*
 * command_yield.h: shows in the state file what `vrampool release` and `sleep`
 * would take off each card, so that a neighbour's advice names only a command
 * that works. It is for the background thread, which holds its lock.
 */
#pragma once

void command_yield_publish(void);
