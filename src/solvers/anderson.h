// Anderson acceleration of a fixed-point iteration x ← x − c(x). The next iterate combines the latest values of
// x − c(x), with coefficients that sum to 1 and minimise the norm of the same combination of the corrections c.
#pragma once

typedef struct {
  int size, depth;
  int count;                       // of the pairs recorded since the last reset
  double *iterates, *corrections;  // [depth + 1][size], as rings
  double *work;
} AndersonMixer;

// `depth` is the number of earlier iterates that a combination may use.
AndersonMixer anderson_create(int size, int depth);
void anderson_clear(AndersonMixer *mixer);
static inline void anderson_reset(AndersonMixer *mixer) { mixer->count = 0; }

// Replaces x by the next iterate, given c(x).
void anderson_advance(AndersonMixer *mixer, const double *correction, double *x);
