/*
 * Sends UDP datagrams to a port on this host, each when the daemon grants it.
 *
 *	client SOCKET CLASS PORT COUNT
 */
#include <arpa/inet.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include <fairwire.h>

/* The headers of UDP, IPv4 and Ethernet take 42 bytes. */
enum { PAYLOAD = 1000, HEADERS = 42, BURST = 32 };

static int must(int result)
{
	if (result < 0)
		errx(1, "%s", fairwire_last_error());
	return result;
}

int main(int argc, char **argv)
{
	if (argc != 5)
		errx(2, "usage: client SOCKET CLASS PORT COUNT");

	const fairwire_client_options options = {
		.socket = argv[1], .class_name = argv[2], .grants = true, .capacity = 16};
	const struct sockaddr_in to = {.sin_family = AF_INET,
				       .sin_port = htons(atoi(argv[3])),
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	const fairwire_request request = {.len = PAYLOAD + HEADERS};
	const char payload[PAYLOAD] = {0};
	int udp = socket(AF_INET, SOCK_DGRAM, 0);
	int count = atoi(argv[4]), asked = 0, sent = 0, dropped = 0;
	fairwire_reply replies[BURST];
	fairwire_client *client;

	must(fairwire_client_connect(&options, &client));
	while (sent + dropped < count) {
		while (asked < count && must(fairwire_client_request(client, &request, 1)))
			asked++;
		must(fairwire_client_wait(client, 1000000000));

		int replied = must(fairwire_client_receive(client, replies, BURST));

		for (int i = 0; i < replied; i++) {
			if (replies[i].cause != FAIRWIRE_GRANTED)
				dropped++;
			else if (sendto(udp, payload, PAYLOAD, 0, (void *)&to, sizeof(to)) < 0)
				err(1, "sendto");
			else
				sent++;
		}
	}
	printf("sent %d\ndropped %d\n", sent, dropped);
	return fairwire_client_close(client);
}
