// SPDX-License-Identifier: GPL-2.0
/* The life of the arbiter and the dispatchers: work, spin briefly, sleep. */
#include <linux/hrtimer.h>
#include <linux/kthread.h>
#include <linux/sched/stat.h>
#include <linux/slab.h>

#include "fairwire.h"

/* A few times what it costs to sleep and be woken. */
#define FW_SPIN_NS	(20 * NSEC_PER_USEC)

/* Call it after making work for the thread, with BH disabled: that keeps the
 * task from being freed, should it exit meanwhile.
 */
void fw_thread_wake(struct fw_thread *thread)
{
	struct task_struct *task;

	/* Pairs with fw_thread_sleep(). */
	smp_mb();
	if (!READ_ONCE(thread->sleeper))
		return;

	task = xchg(&thread->sleeper, NULL);
	if (task)
		wake_up_process(task);
}

static bool fw_thread_round(struct fw_thread *thread, u64 now, u64 *deadline)
{
	struct fw_sched *q = thread->q;
	bool worked = false;

	/* Filters expect the one kind of section, and watchdogs the other. */
	rcu_read_lock_bh();
	rcu_read_lock();
	if (fw_active(q)) {
		/* See all that the last reset did before the activation. */
		smp_rmb();
		worked = thread == fw_arbiter(q) ? fw_arbitrate(thread, now, deadline) :
						   fw_dispatch(thread);
	}
	rcu_read_unlock();
	rcu_read_unlock_bh();
	return worked;
}

static void fw_thread_sleep(struct fw_thread *thread)
{
	u64 deadline = FW_NEVER;
	ktime_t expires;

	/* Either a waker sees the sleeper, or the last round sees its work. */
	smp_store_mb(thread->sleeper, current);
	if (!fw_thread_round(thread, ktime_get_ns(), &deadline)) {
		expires = ns_to_ktime(deadline);
		set_current_state(TASK_IDLE);
		if (READ_ONCE(thread->sleeper) && !kthread_should_stop())
			schedule_hrtimeout(deadline == FW_NEVER ? NULL : &expires,
					   HRTIMER_MODE_ABS);
		__set_current_state(TASK_RUNNING);
	}
	WRITE_ONCE(thread->sleeper, NULL);
}

static int fw_thread_run(void *data)
{
	struct fw_thread *thread = data;
	struct fw_sched *q = thread->q;
	int cpu = thread == fw_arbiter(q) ? q->settings.cpu : FAIRWIRE_ANY_CPU;
	u64 idle_since = 0;

	/* It stands in for a softirq, so senders must not crowd it out. */
	set_user_nice(current, MIN_NICE);

	while (!kthread_should_stop()) {
		u64 now = ktime_get_ns();

		/* The scheduler moves a thread off a CPU that goes offline,
		 * but does not bring it back.
		 */
		if (cpu != FAIRWIRE_ANY_CPU && cpu_active(cpu) &&
		    (current->nr_cpus_allowed != 1 || raw_smp_processor_id() != cpu))
			set_cpus_allowed_ptr(current, cpumask_of(cpu));

		if (fw_thread_round(thread, now, NULL)) {
			idle_since = 0;
		} else if (!idle_since) {
			idle_since = now;
		} else if (now - idle_since < FW_SPIN_NS && single_task_running()) {
			cpu_relax();
		} else {
			fw_thread_sleep(thread);
			idle_since = 0;
		}
		cond_resched();
	}
	return 0;
}

void fw_threads_stop(struct fw_sched *q)
{
	struct fw_thread *thread;

	for (thread = q->threads; thread < q->threads + ARRAY_SIZE(q->threads); thread++) {
		if (thread->task)
			kthread_stop(thread->task);
		WRITE_ONCE(thread->task, NULL);
	}
}

static struct task_struct *fw_thread_create(struct fw_sched *q, unsigned int i)
{
	const char *name = qdisc_dev(q->root)->name;

	if (!i)
		return kthread_create(fw_thread_run, fw_arbiter(q), "fw-arb/%s", name);
	return kthread_create(fw_thread_run, &q->threads[i], "fw-tx%u/%s", i - 1, name);
}

/* Replaces the threads with ones that have these settings. Packets stay where
 * they are, and after a failure so does everything else.
 */
int fw_threads_restart(struct fw_sched *q,
		       const struct tc_fairwire_settings *settings)
{
	unsigned int i, count = 1 + settings->dispatchers;
	struct task_struct **tasks;
	int err = 0;

	tasks = kcalloc(count, sizeof(*tasks), GFP_KERNEL);
	if (!tasks)
		return -ENOMEM;

	for (i = 0; i < count; i++) {
		tasks[i] = fw_thread_create(q, i);
		if (IS_ERR(tasks[i])) {
			err = PTR_ERR(tasks[i]);
			while (i--)
				kthread_stop(tasks[i]);
			goto out;
		}
	}

	fw_threads_stop(q);

	/* A reset runs under RTNL too, so nothing else uses the link now. */
	if (settings->rate != q->settings.rate)
		fw_link_init(&q->link, settings->rate);
	q->settings = *settings;

	for (i = 0; i < count; i++) {
		q->threads[i].q = q;
		WRITE_ONCE(q->threads[i].task, tasks[i]);
		wake_up_process(tasks[i]);
	}
out:
	kfree(tasks);
	return err;
}
