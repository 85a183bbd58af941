/*
 * The client, as a C program uses and misuses it. The daemon's socket is ./socket. This program
 * prints what it wants done to the daemon, and reads a line once that is done.
 */
#include <poll.h>

#include "check.h"

enum { SECOND = 1000000000, PACKETS = 300, LEN = 100 };

static fairwire_client *join(fairwire_client_options options)
{
	fairwire_client *client;

	options.socket = "socket";
	options.class_name = "bulk";
	CHECK(fairwire_client_connect(&options, &client) == 0);
	return client;
}

static void ask_for(const char *what)
{
	CHECK(puts(what) >= 0 && fflush(stdout) == 0 && getchar() == '\n');
}

/* Frame n has n in each of its bytes after the header. Odd ones are built in place. */
static void frames_are_handed_over(void)
{
	fairwire_client *client = join((fairwire_client_options){.down = true, .capacity = 16});
	unsigned char bytes[LEN] = {0};
	void *buffer;

	for (int n = 0, taken; n < PACKETS; n += taken) {
		memset(bytes + 14, n, LEN - 14);
		if (n % 2 == 0) {
			taken = fairwire_client_send(client, &(fairwire_frame){bytes, LEN}, 1);
		} else if ((taken = fairwire_client_buffer(client, &buffer)) >= LEN) {
			memcpy(buffer, bytes, LEN);
			taken = fairwire_client_send_buffer(client, LEN);
		}
		CHECK(taken == 1 || (taken == 0 && fairwire_client_wait(client, SECOND) == 0));
	}
	ask_for("frames");
	CHECK(fairwire_client_close(client) == 0);
}

static void grants_come_in_order_to_an_event_loop(fairwire_client *client)
{
	fairwire_request requests[PACKETS];
	fairwire_reply replies[7];
	fairwire_client_info info;

	CHECK(fairwire_client_describe(client, &info) == 0 && info.capacity == 32);
	for (int n = 0; n < PACKETS; n++)
		requests[n] = (fairwire_request){.handle = n, .len = LEN};
	for (int asked = 0, granted = 0; granted < PACKETS;) {
		int taken = fairwire_client_request(client, requests + asked, PACKETS - asked);

		CHECK(taken >= 0);
		asked += taken;
		if (fairwire_client_arm(client) == 1)
			CHECK(poll(&(struct pollfd){.fd = info.fd, .events = POLLIN}, 1, 60000) == 1);

		int count = fairwire_client_receive(client, replies, COUNT(replies));

		CHECK(count >= 0);
		for (int i = 0; i < count; i++, granted++)
			CHECK(replies[i].cause == FAIRWIRE_GRANTED && replies[i].len == LEN + 24 &&
			      replies[i].handle == (uint32_t)granted);
	}
}

static void a_client_outlives_its_daemon(void)
{
	fairwire_client *client = join((fairwire_client_options){.grants = true, .capacity = 32});
	fairwire_reply reply;

	grants_come_in_order_to_an_event_loop(client);
	ask_for("stop");
	FAILS(fairwire_client_wait(client, FAIRWIRE_NEVER), CLOSED, "closed");
	FAILS(fairwire_client_receive(client, &reply, 1), CLOSED, "closed");
	FAILS(fairwire_client_request(client, &(fairwire_request){.len = LEN}, 1), CLOSED, "closed");
	FAILS(fairwire_client_reconnect(client), UNREACHABLE, "cannot reach a daemon at socket");
	ask_for("start");
	CHECK(fairwire_client_reconnect(client) == 0);
	grants_come_in_order_to_an_event_loop(client);
	CHECK(fairwire_client_close(client) == 0);
}

static void mistakes_get_a_code_and_a_reason(void)
{
	fairwire_client *frames = join((fairwire_client_options){.max_len = LEN}), *none;
	fairwire_client *grants = join((fairwire_client_options){.grants = true, .max_len = LEN});
	fairwire_client_options options = {.socket = "socket"};
	const char bytes[LEN + 1] = {0};
	const fairwire_frame batch[] = {{bytes, LEN}, {bytes, LEN + 1}, {NULL, LEN}};
	const fairwire_request requests[] = {{.handle = 5, .len = LEN + 1}, {.handle = 1 << 23, .len = 1}};
	fairwire_reply reply;
	int count;

	FAILS(fairwire_client_connect(&options, &none), INVALID, "`class_name`");
	options.class_name = "nothing";
	FAILS(fairwire_client_connect(&options, &none), FORBIDDEN, "nothing");
	options.class_name = "bulk";
	options.capacity = SIZE_MAX;
	FAILS(fairwire_client_connect(&options, &none), INVALID, "mailbox");
	CHECK(none == NULL && fairwire_client_close(none) == 0);
	FAILS(fairwire_client_wait(none, 0), INVALID, "`client` is NULL");

	CHECK(fairwire_client_send(frames, batch, 3) == 1);
	FAILS(fairwire_client_send(frames, batch + 1, 2), INVALID, "not 101");
	FAILS(fairwire_client_send(frames, batch + 2, 1), INVALID, "`data` is NULL");
	FAILS(fairwire_client_send_buffer(frames, 13), INVALID, "not 13");
	FAILS(fairwire_client_request(frames, requests, 1), INVALID, "hands over frames");
	FAILS(fairwire_client_send(grants, batch, 1), INVALID, "asks for grants");

	CHECK(fairwire_client_request(grants, requests, 2) == 1);
	FAILS(fairwire_client_request(grants, requests + 1, 1), INVALID, "a handle must");
	while ((count = fairwire_client_receive(grants, &reply, 1)) == 0)
		CHECK(fairwire_client_wait(grants, SECOND) == 0);
	CHECK(count == 1 && reply.handle == 5 && reply.cause == FAIRWIRE_DROP_INVALID);
	CHECK(fairwire_client_close(frames) == 0 && fairwire_client_close(grants) == 0);
}

int main(void)
{
	frames_are_handed_over();
	a_client_outlives_its_daemon();
	mistakes_get_a_code_and_a_reason();
	return 0;
}
