/* The scheduler, as a C program uses and misuses it. */
#include "check.h"

enum { MBIT = 1000000, MS = 1000000, PACKETS = 4000 };

static fairwire_scheduler *scheduler;
static int returns[PACKETS], causes[FAIRWIRE_DROP_FREED + 1];

static void count_drop(void *context, const fairwire_packet *packet, fairwire_cause cause)
{
	CHECK(context == causes);
	++*(int *)packet->handle;
	causes[cause]++;
	FAILS(fairwire_scheduler_len(scheduler), BUSY, "callback");
	FAILS(fairwire_scheduler_free(scheduler), BUSY, "callback");
}

static int make(fairwire_tree tree)
{
	memset(returns, 0, sizeof(returns));
	memset(causes, 0, sizeof(causes));
	return fairwire_scheduler_new(&tree, count_drop, causes, &scheduler);
}

static int make_one(fairwire_class only)
{
	return make((fairwire_tree){.rate = 10 * MBIT, .classes = &only, .class_count = 1});
}

/* Offers packets first..first+count, of 1,250 bytes, at time 0. */
static int offer(int first, int count, uint32_t class_id, uint32_t flags)
{
	static fairwire_packet packets[PACKETS];

	for (int i = 0; i < count; i++)
		packets[i] = (fairwire_packet){&returns[first + i], class_id, 1250, 7, flags};
	return fairwire_scheduler_enqueue(scheduler, 0, packets, count);
}

/* Counts each class's departures before `end`, and returns how many were marked. */
static int run_until(uint64_t end, int *sent)
{
	fairwire_packet packets[8];
	int marked = 0;

	for (uint64_t now; (now = fairwire_scheduler_next_departure(scheduler)) < end;) {
		int count = fairwire_scheduler_dequeue(scheduler, now, packets, NULL, COUNT(packets));

		CHECK(count >= 0);
		for (int i = 0; i < count; i++) {
			++*(int *)packets[i].handle;
			sent[packets[i].class_id]++;
			marked += packets[i].flags == FAIRWIRE_ECN_MARKED;
		}
	}
	return marked;
}

static void free_and_count(int offered)
{
	CHECK(fairwire_scheduler_free(scheduler) == 0);
	for (int i = 0; i < PACKETS; i++)
		CHECK(returns[i] == (i < offered));
}

static void a_tree_keeps_its_minimums_maximums_and_priorities(void)
{
	const fairwire_class classes[] = {
		{.max = 4 * MBIT, .algorithm = "drr"},
		{.parent = &classes[0], .weight = 3},
		{.parent = &classes[0]},
		{.priority = 3, .min = MBIT},
		{.priority = 1},
	};
	const int wanted[] = {0, 300, 100, 100, 500};
	int sent[COUNT(classes)] = {0};

	CHECK(make((fairwire_tree){.rate = 10 * MBIT, .classes = classes, .class_count = 5}) == 0);
	for (int leaf = 1; leaf < 5; leaf++)
		CHECK(offer(1000 * (leaf - 1), 1000, leaf, 0) == 0);
	CHECK(fairwire_scheduler_len(scheduler) == 4000);
	run_until(1000 * MS, sent);
	for (int i = 0; i < 5; i++)
		CHECK(abs(sent[i] - wanted[i]) <= 5);
	CHECK(fairwire_scheduler_backlog(scheduler, 4) == 1000 - sent[4]);
	free_and_count(4000);
}

static void departures_carry_their_times(void)
{
	fairwire_packet packets[8];
	uint64_t times[8];

	CHECK(make_one((fairwire_class){0}) == 0);
	CHECK(fairwire_scheduler_next_departure(scheduler) == FAIRWIRE_NEVER);
	CHECK(offer(0, 8, 0, 0) == 0);
	CHECK(fairwire_scheduler_dequeue(scheduler, 3 * MS, packets, times, 3) == 3);
	CHECK(fairwire_scheduler_dequeue(scheduler, 3 * MS, packets + 3, times + 3, 5) == 1);
	for (int i = 0; i < 4; i++)
		CHECK(packets[i].handle == &returns[i] && packets[i].len == 1250 &&
		      times[i] == (uint64_t)i * MS);
	CHECK(fairwire_scheduler_free(scheduler) == 0 && causes[FAIRWIRE_DROP_FREED] == 4);
}

static void every_drop_comes_back_with_its_cause(void)
{
	const fairwire_class classes[] = {{.limit = 5}, {0}};

	CHECK(make((fairwire_tree){
		      .rate = MBIT, .classes = classes, .class_count = 2, .max_packets = 20}) == 0);
	CHECK(offer(0, 8, 0, 0) == 3 && causes[FAIRWIRE_DROP_LIMIT] == 3);
	CHECK(offer(8, 17, 1, 0) == 2 && causes[FAIRWIRE_DROP_FULL] == 2);
	CHECK(offer(25, 1, UINT32_MAX, 0) == 1 && causes[FAIRWIRE_DROP_INVALID] == 1);
	free_and_count(26);
	CHECK(causes[FAIRWIRE_DROP_FREED] == 20);
}

static void codel_marks_what_it_may_and_drops_the_rest(void)
{
	for (int capable = 0; capable < 2; capable++) {
		int sent = 0;

		CHECK(make_one((fairwire_class){.flow_queues = true}) == 0);
		CHECK(offer(0, 1000, 0, capable ? FAIRWIRE_ECN_CAPABLE : 0) == 0);
		CHECK((run_until(FAIRWIRE_NEVER, &sent) > 0) == capable);
		CHECK((causes[FAIRWIRE_DROP_CODEL] == 0) == capable);
		free_and_count(1000);
	}
}

static void classes_change_while_it_runs(void)
{
	int sent[2] = {0};

	CHECK(make_one((fairwire_class){0}) == 0);
	CHECK(fairwire_scheduler_add_class(scheduler, 1) == 1);
	CHECK(offer(0, 1000, 0, 0) == 0 && offer(1000, 1000, 1, 0) == 0);
	CHECK(fairwire_scheduler_set_weight(scheduler, 1, 4) == 0);
	run_until(1000 * MS, sent);
	CHECK(abs(sent[1] - 800) <= 10);
	FAILS(fairwire_scheduler_remove_class(scheduler, 1), BUSY, "still has packets");
	run_until(FAIRWIRE_NEVER, sent);
	CHECK(fairwire_scheduler_remove_class(scheduler, 1) == 0);
	FAILS(fairwire_scheduler_set_weight(scheduler, 1, 2), NOT_FOUND, "no class 1");
	FAILS(fairwire_scheduler_add_class(scheduler, 0), INVALID, "weight");
	free_and_count(2000);
}

static void mistakes_get_a_code_and_a_reason(void)
{
	const fairwire_class stranger = {0};
	fairwire_packet packet = {0};

	FAILS(make((fairwire_tree){0}), INVALID, "not 0 bit/s");
	CHECK(scheduler == NULL);
	FAILS(make((fairwire_tree){.rate = MBIT, .algorithm = "h\377tb"}), INVALID, "no algorithm");
	FAILS(make((fairwire_tree){.rate = MBIT, .class_count = 1}), INVALID, "`classes` is NULL");
	FAILS(make((fairwire_tree){.rate = MBIT, .class_count = SIZE_MAX}), INVALID, "at most");
	FAILS(make((fairwire_tree){.rate = MBIT, .max_packets = UINT32_MAX}), INVALID, "pool");
	FAILS(make_one((fairwire_class){.parent = &stranger}), INVALID, "class 0: its parent");
	FAILS(make_one((fairwire_class){.weight = 1000001}), INVALID, "class 0: a weight");
	FAILS(make_one((fairwire_class){.priority = -5}), INVALID, "-4 to 3");
	FAILS(make_one((fairwire_class){.priority = INT32_MAX}), INVALID, "-4 to 3");
	FAILS(make_one((fairwire_class){.max = 1}), INVALID, "class 0: a rate");
	FAILS(make_one((fairwire_class){.limit = 1, .flow_queues = true}), INVALID, "FIFO");
	FAILS(fairwire_scheduler_new(NULL, NULL, NULL, &scheduler), INVALID, "`tree` is NULL");
	FAILS(fairwire_scheduler_enqueue(NULL, 0, &packet, 1), INVALID, "`scheduler` is NULL");
	CHECK(fairwire_scheduler_next_departure(NULL) == FAIRWIRE_NEVER);
	CHECK(fairwire_scheduler_free(NULL) == 0);

	CHECK(make_one((fairwire_class){0}) == 0);
	FAILS(fairwire_scheduler_enqueue(scheduler, 0, NULL, 1), INVALID, "`packets` is NULL");
	FAILS(fairwire_scheduler_dequeue(scheduler, 0, &packet, NULL, SIZE_MAX), INVALID, "elements");
	CHECK(fairwire_scheduler_enqueue(scheduler, 0, NULL, 0) == 0);
	CHECK(fairwire_scheduler_dequeue(scheduler, FAIRWIRE_NEVER, NULL, NULL, 0) == 0);
	free_and_count(0);
}

int main(void)
{
	CHECK(*fairwire_last_error() == '\0');
	CHECK(fairwire_ethernet_len(42) == 84 && fairwire_ethernet_len(1514) == 1538);
	a_tree_keeps_its_minimums_maximums_and_priorities();
	departures_carry_their_times();
	every_drop_comes_back_with_its_cause();
	codel_marks_what_it_may_and_drops_the_rest();
	classes_change_while_it_runs();
	mistakes_get_a_code_and_a_reason();
	return 0;
}
