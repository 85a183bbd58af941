/* The polling loop, as a C program uses and misuses it. */
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "check.h"

enum { BURST = 4, QUEUES = 3, ROUNDS = 20, EACH = 50 };

struct source {
	int waker;
	atomic_int waiting, inside, arms;
	/* Not atomic: only one thread at a time may be in here. */
	uint64_t taken, last_poll;
};

static size_t take(void *context, uint64_t now)
{
	struct source *source = context;
	int count = source->waiting < BURST ? source->waiting : BURST;

	CHECK(source->inside++ == 0 && now >= source->last_poll && now <= fairwire_now());
	source->last_poll = now;
	source->waiting -= count;
	source->taken += count;
	source->inside--;
	return count;
}

static bool arm(void *context)
{
	struct source *source = context;
	eventfd_t rung;

	source->arms++;
	eventfd_read(source->waker, &rung);
	return source->waiting == 0;
}

static void await_packets(fairwire_runner *runner, int index, uint64_t packets)
{
	fairwire_stats stats;

	for (int tries = 0;; tries++) {
		CHECK(fairwire_runner_stats(runner, index, &stats) == 0 && tries < 100000);
		if (stats.packets == packets)
			break;
		usleep(200);
	}
}

static void every_packet_is_served(const char *wait)
{
	const fairwire_settings settings = {.wait = wait, .threads = 2, .latency = 50000};
	struct source sources[QUEUES] = {0};
	fairwire_queue queues[QUEUES];
	fairwire_runner *runner;
	fairwire_stats stats;
	uint64_t cpu_time;

	for (int i = 0; i < QUEUES; i++) {
		sources[i].waker = eventfd(0, EFD_NONBLOCK);
		queues[i] = (fairwire_queue){.context = &sources[i], .poll = take, .burst = BURST,
					     .wakers = &sources[i].waker, .waker_count = 1, .arm = arm};
	}
	CHECK(fairwire_runner_start(queues, QUEUES, &settings, &runner) == 0);
	for (int round = 1; round <= ROUNDS; round++)
		for (int i = 0; i < QUEUES; i++) {
			sources[i].waiting += EACH;
			eventfd_write(sources[i].waker, 1);
			await_packets(runner, i, round * EACH);
		}
	FAILS(fairwire_runner_stats(runner, QUEUES, &stats), NOT_FOUND, "no queue 3");
	FAILS(fairwire_runner_stats(runner, 0, NULL), INVALID, "`stats` is NULL");
	CHECK(fairwire_runner_cpu_time(runner, &cpu_time) == 2 && cpu_time > 0);
	for (int tries = 0; wait && strcmp(wait, "block") == 0 && sources[0].arms == 0; tries++)
		CHECK(usleep(200) == 0 && tries < 100000);
	CHECK(fairwire_runner_stop(runner) == 0);
	for (int i = 0; i < QUEUES; i++)
		CHECK(sources[i].taken == ROUNDS * EACH && close(sources[i].waker) == 0);
}

static int start(fairwire_queue queue, fairwire_settings settings)
{
	fairwire_runner *runner = (fairwire_runner *)&queue;
	int code = fairwire_runner_start(&queue, 1, &settings, &runner);

	CHECK(runner == NULL);
	return code;
}

static void mistakes_get_a_code_and_a_reason(void)
{
	const fairwire_settings usual = {0};
	const size_t cpu = 1 << 20;
	const int closed = 999, negative = -1;
	fairwire_queue queue = {.poll = take};
	fairwire_runner *runner;

	FAILS(start(queue, usual), INVALID, "queue 0: it needs `poll` and `burst`");
	queue.burst = BURST;
	FAILS(start(queue, (fairwire_settings){.wait = "nap"}), INVALID, "not a way to wait");
	FAILS(start(queue, (fairwire_settings){.latency = 1}), INVALID, "latency");
	FAILS(start(queue, (fairwire_settings){.threads = SIZE_MAX}), INVALID, "threads");
	FAILS(start(queue, (fairwire_settings){.cpus = &cpu, .cpu_count = 1}), INVALID, "CPU");
	queue.waker_count = 1;
	FAILS(start(queue, usual), INVALID, "`wakers` is NULL");
	queue.wakers = &closed;
	FAILS(start(queue, usual), INVALID, "waker 999");
	queue.wakers = &negative;
	FAILS(start(queue, usual), INVALID, "waker -1");
	FAILS(fairwire_runner_start(NULL, 0, NULL, &runner), INVALID, "no queue");
	CHECK(fairwire_runner_stop(NULL) == 0);
}

int main(void)
{
	const char *waits[] = {NULL, "metronome", "busy", "block"};

	for (size_t i = 0; i < COUNT(waits); i++)
		every_packet_is_served(waits[i]);
	mistakes_get_a_code_and_a_reason();
	return 0;
}
