// The progress line on standard output. It is overwritten in place on a terminal, and printed occasionally in a log.
#pragma once

// Whether the next line is due, so that the caller need not format one otherwise.
bool progress_is_due(void);
void progress_show(const char *line);
// Erases the line from a terminal. Call it before printing anything else.
void progress_clear(void);
