/* Two classes share a gigabit link three to one, in virtual time. */
#include <stdio.h>

#include <fairwire.h>

enum { GOLD, BULK, CLASSES };
enum { BACKLOG = 1000, BURST = 32 };

static int fail(void)
{
	fprintf(stderr, "%s\n", fairwire_last_error());
	return 1;
}

int main(void)
{
	const fairwire_class classes[CLASSES] = {[GOLD] = {.weight = 3}, [BULK] = {.weight = 1}};
	const fairwire_tree tree = {.rate = 1000000000, .classes = classes, .class_count = CLASSES};
	fairwire_scheduler *scheduler;
	fairwire_packet packets[CLASSES * BACKLOG];
	int sent[CLASSES] = {0};
	uint64_t now = 0;

	if (fairwire_scheduler_new(&tree, NULL, NULL, &scheduler) < 0)
		return fail();
	for (int i = 0; i < CLASSES * BACKLOG; i++)
		packets[i] = (fairwire_packet){.class_id = i % CLASSES, .len = 1250};
	if (fairwire_scheduler_enqueue(scheduler, now, packets, CLASSES * BACKLOG) < 0)
		return fail();

	/* A packet lasts 10 us, so 800 of them start in the first 8 ms. */
	while ((now = fairwire_scheduler_next_departure(scheduler)) < 8000000) {
		int count = fairwire_scheduler_dequeue(scheduler, now, packets, NULL, BURST);

		if (count < 0)
			return fail();
		for (int i = 0; i < count; i++)
			sent[packets[i].class_id]++;
	}
	printf("gold %d\nbulk %d\n", sent[GOLD], sent[BULK]);
	fairwire_scheduler_free(scheduler);
	return 0;
}
