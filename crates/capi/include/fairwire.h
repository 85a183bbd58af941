/*
 * fairwire: a packet scheduler, a polling loop that sleeps, and a client of the daemon.
 *
 * A function that returns int returns 0 or a count, or else a negative FAIRWIRE_ERROR_*, and then
 * fairwire_last_error() says why. In a structure that you pass in, zero or NULL means the default.
 * Times are in nanoseconds, and rates in bits a second.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */

#ifndef FAIRWIRE_H
#define FAIRWIRE_H

/* Generated from crates/capi/src: FAIRWIRE_WRITE_HEADER=1 cargo test -p fairwire-capi header */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * A packet's flag on the way in: CoDel may mark it in place of dropping it.
 */
#define FAIRWIRE_ECN_CAPABLE 1

/**
 * A packet's flag on the way out: you must mark it Congestion Experienced.
 */
#define FAIRWIRE_ECN_MARKED 2

/**
 * A time that never comes.
 */
#define FAIRWIRE_NEVER UINT64_MAX

/**
 * An argument is NULL or out of range. Nothing has changed.
 */
#define FAIRWIRE_ERROR_INVALID -1

/**
 * There is no such class or queue.
 */
#define FAIRWIRE_ERROR_NOT_FOUND -2

/**
 * A class still has packets or children, or a callback called the object that called it.
 */
#define FAIRWIRE_ERROR_BUSY -3

/**
 * The system refused a thread, memory or a descriptor.
 */
#define FAIRWIRE_ERROR_SYSTEM -4

/**
 * A bug in fairwire. The object can only be freed.
 */
#define FAIRWIRE_ERROR_INTERNAL -5

/**
 * No daemon of this version answers on the socket, or this user may not open it.
 */
#define FAIRWIRE_ERROR_UNREACHABLE -6

/**
 * The daemon does not let this user connect so, or has no such class.
 */
#define FAIRWIRE_ERROR_FORBIDDEN -7

/**
 * The user or the daemon has too many clients, or too much memory. Later may do.
 */
#define FAIRWIRE_ERROR_LIMIT -8

/**
 * The daemon has stopped, died or dismissed the client. See fairwire_client_reconnect().
 */
#define FAIRWIRE_ERROR_CLOSED -9

/**
 * Why a packet comes back unsent.
 */
typedef enum fairwire_cause {
  /**
   * It was not dropped: a reply with this cause is a grant.
   */
  FAIRWIRE_GRANTED,
  /**
   * The pool was full, and its queue was the longest.
   */
  FAIRWIRE_DROP_FULL,
  /**
   * Its class's FIFO was at its limit.
   */
  FAIRWIRE_DROP_LIMIT,
  /**
   * Its flow kept a standing queue.
   */
  FAIRWIRE_DROP_CODEL,
  /**
   * Its length is out of range, or its class is unknown or has children.
   */
  FAIRWIRE_DROP_INVALID,
  /**
   * The scheduler was freed, or the daemon is stopping.
   */
  FAIRWIRE_DROP_FREED,
} fairwire_cause;

/**
 * Sends through a daemon, with no system call for a packet. It serves one thread at a time.
 */
typedef struct fairwire_client fairwire_client;

/**
 * Threads that poll a set of queues, on CPU in proportion to the load. Any threads may share it.
 */
typedef struct fairwire_runner fairwire_runner;

/**
 * Decides which packet leaves a link next, and when. It has no thread, clock or I/O, and serves
 * one thread at a time. Times may start anywhere, and should not go backwards.
 */
typedef struct fairwire_scheduler fairwire_scheduler;

/**
 * Where a client connects, and what it asks for.
 */
typedef struct fairwire_client_options {
  /**
   * The name of its class in the daemon's configuration. It is required.
   */
  const char *class_name;
  /**
   * The daemon's socket. The default is /run/fairwire/clients.sock.
   */
  const char *socket;
  /**
   * Whether it asks for grants and sends by itself. By default it hands over frames.
   */
  bool grants;
  /**
   * Whether it sends down the link. By default it sends up.
   */
  bool down;
  /**
   * Its longest packet. The default is the daemon's `max_frame`, and for frames 1,522 at most.
   */
  uint32_t max_len;
  /**
   * How many packets its mailbox holds, up to 4,096. As many again can wait in the class.
   */
  size_t capacity;
  /**
   * How long each step of connecting may take. The default is 10 s.
   */
  uint64_t timeout;
} fairwire_client_options;

/**
 * What a client was given, and has lost.
 */
typedef struct fairwire_client_info {
  /**
   * How many packets its mailbox holds.
   */
  size_t capacity;
  /**
   * Its longest packet.
   */
  size_t max_len;
  /**
   * How many of its packets the daemon had dropped, when it last sent one.
   */
  uint64_t dropped;
  /**
   * The descriptor to poll after fairwire_client_arm(). Reconnecting changes it.
   */
  int fd;
} fairwire_client_info;

/**
 * An Ethernet frame, without its checksum.
 */
typedef struct fairwire_frame {
  /**
   * Its first byte.
   */
  const void *data;
  /**
   * From 14 to the client's `max_len`.
   */
  size_t len;
} fairwire_frame;

/**
 * A request to send one packet.
 */
typedef struct fairwire_request {
  /**
   * Your own number for it, up to 8,388,607. It comes back in one reply.
   */
  uint32_t handle;
  /**
   * The length of its Ethernet frame without the checksum. The daemon adds the link's overhead.
   */
  uint32_t len;
  /**
   * A hash of its flow, for a class with flow queues.
   */
  uint32_t flow;
  /**
   * FAIRWIRE_ECN_CAPABLE, or 0.
   */
  uint32_t flags;
} fairwire_request;

/**
 * What became of a request.
 */
typedef struct fairwire_reply {
  /**
   * The handle that it came with.
   */
  uint32_t handle;
  /**
   * The bytes charged.
   */
  uint32_t len;
  /**
   * FAIRWIRE_GRANTED if the packet is to be sent now, or else why it is not to be sent.
   */
  enum fairwire_cause cause;
  /**
   * FAIRWIRE_ECN_MARKED, or 0.
   */
  uint32_t flags;
} fairwire_reply;

/**
 * Anything that can be polled. A runner's threads call its functions, one thread at a time, and
 * each sees all that the last one did. None of them may block, or stop the runner.
 */
typedef struct fairwire_queue {
  /**
   * Passed to each function.
   */
  void *context;
  /**
   * Handles one burst of what is waiting, and whatever is due by `now`. Returns how many
   * packets had arrived. It is required.
   */
  size_t (*poll)(void *context, uint64_t now);
  /**
   * The most that `poll` takes at once: fewer means that the queue is drained. It is required.
   */
  size_t burst;
  /**
   * When the queue needs a poll even if nothing arrives, or FAIRWIRE_NEVER.
   */
  uint64_t (*deadline)(void *context);
  /**
   * How many packets can wait before one is lost, so that sleeps end in time.
   */
  size_t capacity;
  /**
   * The most packets that can arrive in a second, such as a card's line rate.
   */
  uint64_t peak_rate;
  /**
   * Descriptors of which one is readable while packets wait. The runner duplicates them. A queue
   * with none is never blocked on, only polled between sleeps.
   */
  const int *wakers;
  /**
   * How many there are.
   */
  size_t waker_count;
  /**
   * Called before each block on the wakers, to ask for a wake-up or clear an old one. Returns
   * false if packets are already waiting.
   */
  bool (*arm)(void *context);
} fairwire_queue;

/**
 * How a runner waits, and where its threads run.
 */
typedef struct fairwire_settings {
  /**
   * "adaptive" (the default), "metronome", "busy" or "block".
   */
  const char *wait;
  /**
   * How long a queue is left alone between busy periods: 1 us to 100 ms, by default 100 us.
   */
  uint64_t latency;
  /**
   * How long a backup thread sleeps: 1 us to 100 ms, by default 500 us.
   */
  uint64_t long_timeout;
  /**
   * How many threads serve all the queues, up to 1,024. By default one a queue and a backup, as
   * far as the CPUs go.
   */
  size_t threads;
  /**
   * The CPUs to pin the threads to, in turn. The caller must be allowed to run on each.
   */
  const size_t *cpus;
  /**
   * How many there are.
   */
  size_t cpu_count;
} fairwire_settings;

/**
 * What has happened at one queue since the start.
 */
typedef struct fairwire_stats {
  /**
   * Packets that polls found.
   */
  uint64_t packets;
  /**
   * Races for the queue that were won.
   */
  uint64_t turns;
  /**
   * Races that were lost.
   */
  uint64_t failed_locks;
  /**
   * Turns that a waker began.
   */
  uint64_t wakeups;
  /**
   * Pauses between turns that have ended.
   */
  uint64_t vacations;
  /**
   * Their total length.
   */
  uint64_t vacation;
  /**
   * The total length of the turns.
   */
  uint64_t busy;
  /**
   * The present length of a sleep.
   */
  uint64_t timeout;
  /**
   * The present estimate of the load, from 0 to 1.
   */
  double load;
} fairwire_stats;

/**
 * One class of a tree. Its number is its index in the tree's array.
 */
typedef struct fairwire_class {
  /**
   * The class that it shares, earlier in the same array, or NULL for the link.
   */
  const struct fairwire_class *parent;
  /**
   * Its share beside its siblings', from 1 (the default) to 1,000,000.
   */
  uint32_t weight;
  /**
   * Its turn to borrow, from -4 (first) to 3 (last).
   */
  int32_t priority;
  /**
   * The rate that it is served at before anything is lent.
   */
  uint64_t min;
  /**
   * The rate that it never exceeds.
   */
  uint64_t max;
  /**
   * The bytes that it saves up while idle, to be served first with, beyond `min`.
   */
  uint32_t min_burst;
  /**
   * The same, to send beyond `max`.
   */
  uint32_t max_burst;
  /**
   * What orders its children. By default, the same as for its parent.
   */
  const char *algorithm;
  /**
   * The most packets in its FIFO. By default only the pool limits it.
   */
  uint32_t limit;
  /**
   * In place of a FIFO, a queue for each flow, each under CoDel.
   */
  bool flow_queues;
  /**
   * Goes ahead even of its siblings' minimums. Give such a class a small `max`.
   */
  bool express;
  /**
   * Its children borrow in its place, each with its own priority and weight, as in HTB.
   */
  bool delegates;
} fairwire_class;

/**
 * A link and the classes that share it.
 */
typedef struct fairwire_tree {
  /**
   * From 1,000 to 10^14. It has no default.
   */
  uint64_t rate;
  /**
   * "qfq+" (the default), "qfq", "wf2q+", "drr" or "fifo".
   */
  const char *algorithm;
  /**
   * Every class, each after its parent.
   */
  const struct fairwire_class *classes;
  /**
   * How many there are.
   */
  size_t class_count;
  /**
   * The most packets queued in all, up to 8,388,608. The default is 262,144.
   */
  uint32_t max_packets;
  /**
   * The most bytes queued in all.
   */
  uint64_t max_bytes;
  /**
   * How much of the link's time a late caller makes up, in one burst. The default is 4 ms.
   */
  uint64_t catch_up;
} fairwire_tree;

/**
 * A packet on its way into a scheduler, or out of it.
 */
typedef struct fairwire_packet {
  /**
   * Your own name for it, which is never followed. It always comes back, sent or dropped.
   */
  void *handle;
  /**
   * The number of a class without children.
   */
  uint32_t class_id;
  /**
   * The bytes to charge, from 1 to 1,048,575. See fairwire_ethernet_len().
   */
  uint32_t len;
  /**
   * A keyed hash of its flow, for a class with `flow_queues`. It comes back as 0.
   */
  uint32_t flow;
  /**
   * FAIRWIRE_ECN_*.
   */
  uint32_t flags;
} fairwire_packet;

/**
 * Takes back a packet unsent, before the call that dropped it returns.
 */
typedef void (*fairwire_drop_fn)(void *context,
                                 const struct fairwire_packet *packet,
                                 enum fairwire_cause cause);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The library's version, such as "0.1.0".
 */
const char *fairwire_version(void);

/**
 * The time on CLOCK_MONOTONIC, which is the clock of a runner.
 */
uint64_t fairwire_now(void);

/**
 * Connects to a daemon.
 */
int fairwire_client_connect(const struct fairwire_client_options *options,
                            struct fairwire_client **client);

/**
 * Connects anew with the same options, as after FAIRWIRE_ERROR_CLOSED. No earlier request is
 * answered after that. On failure nothing changes.
 */
int fairwire_client_reconnect(struct fairwire_client *client);

/**
 * Disconnects, and frees the client. Frames that it handed over still go out. NULL is allowed.
 */
int fairwire_client_close(struct fairwire_client *client);

/**
 * Waits for a reply, or with frames for room in the mailbox, for `timeout` at most. It spins
 * briefly, then blocks.
 */
int fairwire_client_wait(struct fairwire_client *client, uint64_t timeout);

/**
 * For an event loop, each time before it blocks: has the client's descriptor become readable when
 * fairwire_client_wait() would return. Returns 1, or 0 if that is so already: then don't block.
 */
int fairwire_client_arm(struct fairwire_client *client);

/**
 * Reads a client's limits, drops and descriptor.
 */
int fairwire_client_describe(const struct fairwire_client *client,
                             struct fairwire_client_info *info);

/**
 * Copies frames into the mailbox, in order, and returns how many it took: 0 if it is full. It
 * never waits. It stops at a frame that it cannot take, and fails only if that is the first.
 */
int fairwire_client_send(struct fairwire_client *client,
                         const struct fairwire_frame *frames,
                         size_t count);

/**
 * Points `buffer` at the next frame's, to build it with no copy, and returns its size: 0 if the
 * mailbox is full. It is yours until the next call that sends, reconnects or closes.
 */
int fairwire_client_buffer(struct fairwire_client *client, void **buffer);

/**
 * Hands over the first `len` bytes of that buffer. Returns 1, or 0 if the mailbox is full.
 */
int fairwire_client_send_buffer(struct fairwire_client *client, size_t len);

/**
 * Puts requests in the mailbox, in order, and returns how many it took: 0 if it is full. It never
 * waits. It stops at a request that is out of range, and fails only if that is the first.
 */
int fairwire_client_request(struct fairwire_client *client,
                            const struct fairwire_request *requests,
                            size_t count);

/**
 * Fills `replies` with up to `max`, and returns how many. It never waits, and reports a daemon
 * that has gone only once no reply is left.
 */
int fairwire_client_receive(struct fairwire_client *client,
                            struct fairwire_reply *replies,
                            size_t max);

/**
 * Starts serving `count` queues, which it copies. `settings` may be NULL. The threads inherit the
 * caller's CPUs, namespaces and signal mask.
 */
int fairwire_runner_start(const struct fairwire_queue *queues,
                          size_t count,
                          const struct fairwire_settings *settings,
                          struct fairwire_runner **runner);

/**
 * Waits for the turns under way to end, and frees the runner. No function of a queue is called
 * after it returns. NULL is allowed.
 */
int fairwire_runner_stop(struct fairwire_runner *runner);

/**
 * Reads the counters of the queue at `index`, without disturbing it.
 */
int fairwire_runner_stats(const struct fairwire_runner *runner,
                          size_t index,
                          struct fairwire_stats *stats);

/**
 * Reads how much CPU the runner's threads have used, and returns how many threads there are.
 */
int fairwire_runner_cpu_time(const struct fairwire_runner *runner, uint64_t *time);

/**
 * Makes a scheduler for `tree`, which it copies. `on_drop` may be NULL if handles own nothing.
 */
int fairwire_scheduler_new(const struct fairwire_tree *tree,
                           fairwire_drop_fn on_drop,
                           void *context,
                           struct fairwire_scheduler **scheduler);

/**
 * Hands every queued packet to `on_drop`, and frees the scheduler. NULL is allowed.
 */
int fairwire_scheduler_free(struct fairwire_scheduler *scheduler);

/**
 * Takes `count` packets that arrived by `now`. Those refused, and older ones that make room for
 * them, go to `on_drop`. Returns how many did.
 */
int fairwire_scheduler_enqueue(struct fairwire_scheduler *scheduler,
                               uint64_t now,
                               const struct fairwire_packet *packets,
                               size_t count);

/**
 * Fills `packets` with those that start to leave by `now`, `max` at most, and returns how many.
 * Unless it is NULL, `times` gets each one's start on the link's schedule. What CoDel drops goes
 * to `on_drop`.
 */
int fairwire_scheduler_dequeue(struct fairwire_scheduler *scheduler,
                               uint64_t now,
                               struct fairwire_packet *packets,
                               uint64_t *times,
                               size_t max);

/**
 * When to dequeue next, which may be early but is never late. FAIRWIRE_NEVER if nothing is
 * queued, or if the call fails.
 */
uint64_t fairwire_scheduler_next_departure(const struct fairwire_scheduler *scheduler);

/**
 * Returns how many packets are queued.
 */
int fairwire_scheduler_len(const struct fairwire_scheduler *scheduler);

/**
 * Returns how many packets are queued in a class, not counting its children.
 */
int fairwire_scheduler_backlog(const struct fairwire_scheduler *scheduler, uint32_t class_id);

/**
 * Adds a FIFO class directly on the link, and returns its number, which may be that of one that
 * was removed.
 */
int fairwire_scheduler_add_class(struct fairwire_scheduler *scheduler, uint32_t weight);

/**
 * Changes a class's weight, even while it has packets.
 */
int fairwire_scheduler_set_weight(struct fairwire_scheduler *scheduler,
                                  uint32_t class_id,
                                  uint32_t weight);

/**
 * Removes a class that has no packets and no children.
 */
int fairwire_scheduler_remove_class(struct fairwire_scheduler *scheduler, uint32_t class_id);

/**
 * Why this thread's last failed call failed, or "". It lasts until the thread's next failure.
 */
const char *fairwire_last_error(void);

/**
 * What Ethernet puts on the wire for a frame of `frame_len` bytes without its checksum.
 */
uint32_t fairwire_ethernet_len(uint32_t frame_len);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FAIRWIRE_H */
