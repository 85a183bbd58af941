/*
 * `fairwire bench sched --mode algorithm` through the C library: one core sends 2,048 packets of
 * 64 bytes round a scheduler, in bursts of 256, and they visit the flows in turn.
 *
 *	sched ALGORITHM FLOWS SECONDS
 */
#include "meter.h"

enum { POPULATION = 2048, BURST = 256 };

static char returns[POPULATION];

static void take_back(void *context, const fairwire_packet *packet, fairwire_cause cause)
{
	(void)context;
	if (cause != FAIRWIRE_DROP_FREED)
		errx(1, "a packet was dropped");
	++*(char *)packet->handle;
}

int main(int argc, char **argv)
{
	if (argc != 4 || atoi(argv[2]) < 1)
		errx(2, "usage: sched ALGORITHM FLOWS SECONDS");

	const uint32_t flows = atoi(argv[2]), len = fairwire_ethernet_len(64);
	fairwire_class *classes = calloc(flows, sizeof(*classes));
	const fairwire_tree tree = {
		.rate = 800000000000, .algorithm = argv[1], .classes = classes, .class_count = flows};
	static fairwire_packet packets[POPULATION];
	fairwire_scheduler *scheduler;
	uint32_t next = POPULATION % flows;

	pin_to_first_cpu();
	must(fairwire_scheduler_new(&tree, take_back, NULL, &scheduler));
	for (int i = 0; i < POPULATION; i++)
		packets[i] = (fairwire_packet){.handle = &returns[i], .class_id = i % flows, .len = len};
	must(fairwire_scheduler_enqueue(scheduler, fairwire_now(), packets, POPULATION));

	struct meter meter = meter_start(atof(argv[3]));

	for (uint64_t total = 0, now; meter_running(&meter, now = fairwire_now(), total);) {
		int sent = must(fairwire_scheduler_dequeue(scheduler, now, packets, NULL, BURST));

		/* In runs, or each packet's class would wait for a conditional move on the last. */
		for (int i = 0; i < sent; next = next == flows ? 0 : next)
			for (; i < sent && next < flows; i++)
				packets[i].class_id = next++;
		must(fairwire_scheduler_enqueue(scheduler, now, packets, sent));
		total += sent;
	}

	must(fairwire_scheduler_free(scheduler));
	for (int i = 0; i < POPULATION; i++)
		if (returns[i] != 1)
			errx(1, "a packet was lost or doubled");
	printf("{\"mpps\":%.2f}\n", meter.mpps);
	free(classes);
	return 0;
}
