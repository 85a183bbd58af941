/*
 * The loop and the scheduler together: datagrams sent in one burst come out at 10 Mbit/s.
 * The runner blocks while the socket is silent, and wakes for each departure.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include <fairwire.h>

enum { BURST = 32, LEN = 1250, DATAGRAMS = 50 };

struct pacer {
	int socket;
	fairwire_scheduler *scheduler;
};

static void drop(void *context, const fairwire_packet *packet, fairwire_cause cause)
{
	(void)context, (void)cause;
	free(packet->handle);
}

static size_t echo(void *context, uint64_t now)
{
	struct pacer *pacer = context;
	fairwire_packet packets[BURST];
	size_t received = 0;

	while (received < BURST) {
		void *data = malloc(LEN);
		ssize_t len = data ? recv(pacer->socket, data, LEN, MSG_DONTWAIT) : -1;

		if (len < 0) {
			free(data);
			break;
		}
		packets[received++] = (fairwire_packet){.handle = data, .len = len};
	}
	fairwire_scheduler_enqueue(pacer->scheduler, now, packets, received);

	int due = fairwire_scheduler_dequeue(pacer->scheduler, now, packets, NULL, BURST);

	for (int i = 0; i < due; i++) {
		send(pacer->socket, packets[i].handle, packets[i].len, MSG_DONTWAIT);
		free(packets[i].handle);
	}
	return received;
}

static uint64_t next_departure(void *context)
{
	return fairwire_scheduler_next_departure(((struct pacer *)context)->scheduler);
}

int main(void)
{
	const fairwire_class only = {0};
	const fairwire_tree tree = {.rate = 10000000, .classes = &only, .class_count = 1};
	struct pacer pacer;
	const fairwire_queue queue = {
		.context = &pacer,
		.poll = echo,
		.burst = BURST,
		.deadline = next_departure,
		.wakers = &pacer.socket,
		.waker_count = 1,
	};
	fairwire_runner *runner;
	char data[LEN] = {0};
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) < 0)
		err(1, "socketpair");
	pacer.socket = ends[1];
	if (fairwire_scheduler_new(&tree, drop, NULL, &pacer.scheduler) < 0 ||
	    fairwire_runner_start(&queue, 1, NULL, &runner) < 0)
		errx(1, "%s", fairwire_last_error());

	uint64_t start = fairwire_now();

	for (int i = 0; i < DATAGRAMS; i++)
		if (send(ends[0], data, LEN, 0) != LEN)
			err(1, "send");
	for (int i = 0; i < DATAGRAMS; i++)
		if (recv(ends[0], data, LEN, 0) != LEN)
			err(1, "recv");
	printf("datagrams %d\nmilliseconds %.0f\n", DATAGRAMS, (fairwire_now() - start) / 1e6);

	fairwire_runner_stop(runner);
	fairwire_scheduler_free(pacer.scheduler);
	return 0;
}
