/* Shared by the benchmarks of the C library: a rate over a fixed time that follows a warm-up. */
#define _GNU_SOURCE
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include <fairwire.h>

#define WARM_UP 200000000

struct meter {
	uint64_t deadline, duration, start, before;
	double mpps; /* the result, once meter_running() has returned false */
};

static inline struct meter meter_start(double seconds)
{
	return (struct meter){.deadline = fairwire_now() + WARM_UP, .duration = seconds * 1e9};
}

static inline bool meter_running(struct meter *meter, uint64_t now, uint64_t total)
{
	if (now < meter->deadline)
		return true;
	if (meter->start) {
		meter->mpps = (total - meter->before) * 1e3 / (now - meter->start);
		return false;
	}
	meter->start = now;
	meter->before = total;
	meter->deadline = now + meter->duration;
	return true;
}

/* The count that a call of the library returned. An error ends the program. */
static inline int must(int result)
{
	if (result < 0)
		errx(1, "%s", fairwire_last_error());
	return result;
}

static inline void pin_to_first_cpu(void)
{
	cpu_set_t cpus;
	int first = 0;

	if (sched_getaffinity(0, sizeof(cpus), &cpus) < 0)
		err(1, "cannot read the allowed CPUs");
	while (!CPU_ISSET(first, &cpus))
		first++;
	CPU_ZERO(&cpus);
	CPU_SET(first, &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus) < 0)
		err(1, "cannot pin to CPU %d", first);
}
