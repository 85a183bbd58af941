/*
 * The client of `fairwire bench processes --program`, through the C library: 2,048 requests go
 * round, and each grant is asked for again, BATCH in a call. Prints millions of packets a second.
 *
 *	client SOCKET SECONDS BATCH
 */
#include "meter.h"

enum { POPULATION = 2048, BURST = 256, LEN = 60 };

#define PATIENCE 5000000000

static fairwire_client *client;
static fairwire_request requests[POPULATION];

static void ask(int count, int batch)
{
	for (int first = 0; first < count; first += batch) {
		int some = count - first < batch ? count - first : batch;

		if (must(fairwire_client_request(client, requests + first, some)) != some)
			errx(1, "the mailbox refused a packet");
	}
}

/* Makes the first of `requests` ask again for what was granted, and returns how many. */
static int receive(void)
{
	fairwire_reply replies[BURST];
	int count = must(fairwire_client_receive(client, replies, BURST));

	if (count == 0) {
		must(fairwire_client_wait(client, PATIENCE));
		if ((count = must(fairwire_client_receive(client, replies, BURST))) == 0)
			errx(1, "packets were lost");
	}
	for (int i = 0; i < count; i++) {
		if (replies[i].cause != FAIRWIRE_GRANTED)
			errx(1, "the scheduler dropped a packet");
		requests[i].handle = replies[i].handle;
	}
	return count;
}

int main(int argc, char **argv)
{
	if (argc != 4 || atoi(argv[3]) < 1)
		errx(2, "usage: client SOCKET SECONDS BATCH");

	const fairwire_client_options options = {
		.socket = argv[1], .class_name = "bench", .grants = true, .capacity = 2 * POPULATION};
	const int batch = atoi(argv[3]);
	char returns[POPULATION] = {0};
	uint64_t total = 0;

	must(fairwire_client_connect(&options, &client));
	for (int i = 0; i < POPULATION; i++)
		requests[i] = (fairwire_request){.handle = i, .len = LEN};
	ask(POPULATION, batch);

	struct meter meter = meter_start(atof(argv[2]));

	for (unsigned turn = 1; turn % 64 || meter_running(&meter, fairwire_now(), total); turn++) {
		int count = receive();

		ask(count, batch);
		total += count;
	}

	for (int left = POPULATION, count; left > 0; left -= count) {
		count = receive();
		for (int i = 0; i < count; i++)
			if (requests[i].handle >= POPULATION || returns[requests[i].handle]++)
				errx(1, "a packet was doubled");
	}
	printf("%.2f\n", meter.mpps);
	return fairwire_client_close(client);
}
