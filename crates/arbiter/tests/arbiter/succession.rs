//! A change of tree under clients of one class.

use fairwire_arbiter::sched::{ClassId, Nanos, Queue};
use fairwire_arbiter::{Arbiter, Heirs, Options, Successor};

use crate::{Record, US, handles, join, link, request, run_out};

#[test]
fn clients_follow_their_classes_and_keep_their_order() {
    for (grants, seed) in [false, true].into_iter().cycle().zip(0..40) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut tree, mut record) = (link(&[1, 1]), Record::new());
        (tree.classes.iter_mut()).for_each(|class| class.queue = Queue::FlowCodel);
        let mut arbiter = Arbiter::new(&tree).unwrap();
        let options = Options::class(ClassId(0)).capacity(64);
        let mut client = join(&arbiter, if grants { options.grants() } else { options });
        let (mut successor, mut changes) = (None, 0);
        let (mut next, mut granted) = (0, Vec::new());

        for now in (0..3000).map(|step| Nanos(step * US)) {
            for _ in 0..random.u32(..4) {
                next += u32::from(client.send(request(next).with_flow(7, false)).is_ok());
            }
            if successor.is_none() && now.0 < 2500 * US && random.u32(..100) == 0 {
                let heirs = Heirs {
                    by_class: vec![ClassId(1), ClassId(0)],
                    otherwise: ClassId(0),
                };
                successor = Some(Successor::new(&tree, heirs).unwrap());
            }
            if let Some(new) = &mut successor {
                arbiter.hand_over(new, (now, 5), [], &mut record, |_| panic!("unsorted"));
                arbiter.scan_successor(new, [&mut vec![], &mut vec![]], &mut record);
                changes += u32::from(successor.take_if(|new| arbiter.succeed(new)).is_some());
            } else {
                arbiter.scan(now, &mut record);
            }
            client.receive(usize::MAX, |reply| granted.push(reply.unwrap()));
        }
        run_out(&mut arbiter, 3000 * US, &mut record);
        client.receive(usize::MAX, |reply| granted.push(reply.unwrap()));

        granted.extend(
            record
                .iter()
                .map(|it| fairwire_arbiter::Grant::from(it.unwrap())),
        );
        assert!(changes > 5 && next > 2900 && handles(&record).is_empty() == grants);
        assert!(granted.iter().map(|it| it.handle).eq(0..next), "{seed}");
        assert_eq!(granted.last().unwrap().class, ClassId(changes % 2));
    }
}
