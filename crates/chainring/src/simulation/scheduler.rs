//! Decides which part of a process runs next.
//!
//! A part gets a turn only if its thread would be awake, so a lost wake-up shows as a job that does
//! not end. Where a thread would block or be slow, the others get turns from inside its own.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use chainring_chain::memory::Budget;
use chainring_chain::meter::OperatorMeter;
use chainring_chain::source::ReaderStatus;
use chainring_chain::{BoxBatch, Host, Marker, Pace, Placement, Room, Writer};
use chainring_local::{Adapter, Stepper};

use super::world::{Point, World, world};
use crate::time::millis;

/// What a thread does in a real process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Notifications,
    Deadline,
    SnapshotWriter,
    Enumerators,
    Subtask(usize),
}

pub struct Scheduler {
    pub job: Stepper,
    /// The first that can run gets the turn. Keeping an order for a while starves the last ones.
    order: RefCell<Vec<Part>>,
    reorder_rate: f64,
    /// A stall stands for a slow disk, or a thread without a core.
    stalled_until: RefCell<BTreeMap<Part, Duration>>,
    stall_rate: f64,
}

impl Scheduler {
    pub fn new(job: Stepper, world: &World) -> Self {
        Self {
            job,
            order: RefCell::default(),
            reorder_rate: world.weather.pick("reorders", &[0.02, 0.2, 1.0]),
            stalled_until: RefCell::default(),
            stall_rate: world.weather.pick("stalls", &[0.0, 0.002, 0.02]),
        }
    }

    /// Gives one part a turn, and says whether any could take it.
    pub fn turn(&self, world: &World) -> bool {
        world.may_crash(Point::TURN);
        if world.has_crashed.get() {
            return false;
        }
        let order = self.order(world);
        if world.chance(self.stall_rate) {
            let longest = world.choose(&[50, 600, 3_000]);
            let until = world.now() + millis(world.below(longest));
            self.stalled_until.borrow_mut().insert(world.choose(&order), until);
        }
        let is_due = |part: &Part| self.due(*part).is_some_and(|due| due <= world.now());
        let has_run = order.into_iter().filter(is_due).any(|part| self.run(part, world));
        world.pass(Duration::from_micros(50));
        has_run
    }

    /// When a part can next run that cannot now.
    pub fn next_due(&self, world: &World) -> Option<Duration> {
        let dues = self.order(world).into_iter().filter_map(|part| self.due(part));
        let has_no_deadline = |due: &Duration| due.is_zero();
        dues.filter(|due| !has_no_deadline(due)).chain(world.replies.next()).min()
    }

    fn order(&self, world: &World) -> Vec<Part> {
        let mut order = self.order.borrow_mut();
        let fixed = [Part::Notifications, Part::Deadline, Part::SnapshotWriter, Part::Enumerators];
        let subtasks = self.job.subtasks();
        let random = &mut *world.random.borrow_mut();
        if order.len() != fixed.len() + subtasks || random.f64() < self.reorder_rate {
            *order = fixed.into_iter().chain((0..subtasks).map(Part::Subtask)).collect();
            random.shuffle(&mut order);
        }
        order.clone()
    }

    /// Zero for a part that may have something to do now.
    fn due(&self, part: Part) -> Option<Duration> {
        let due = match part {
            Part::Notifications | Part::SnapshotWriter => Duration::ZERO,
            Part::Deadline => self.job.next_tick()?,
            Part::Enumerators => self.job.next_look()?,
            Part::Subtask(index) => self.job.next_step(index)?,
        };
        let stalled_until = self.stalled_until.borrow().get(&part).copied();
        Some(due.max(stalled_until.filter(|until| *until > world().now()).unwrap_or_default()))
    }

    fn run(&self, part: Part, world: &World) -> bool {
        match part {
            Part::Notifications => return self.job.coordinate(),
            Part::SnapshotWriter => return self.job.write(),
            Part::Deadline => self.job.tick(),
            Part::Enumerators => self.job.discover(),
            Part::Subtask(index) => {
                self.job.step(index, &|| _ = world.chance(0.1) && world.give_turns());
            }
        }
        true
    }
}

/// Picks each subtask's batch size, and turns its waits into turns for the others.
pub fn adapter(world: &World) -> Box<Adapter> {
    // A few hundred records fill the smaller ones. The smallest spills all keyed state.
    let budget =
        Budget::new(world.weather.pick("budget", &[1 << 30, 1 << 30, 40_000, 4_000, 1_000]));
    Box::new(move |placement: &mut Placement, host| {
        placement.pace = Pace::fixed(self::world().choose(&[1, 2, 7, 30, 1024]));
        placement.subtask.budget = budget.clone();
        for (_, writer) in placement.members.iter_mut().flat_map(|member| &mut member.edges) {
            *writer = writer.take().map(|real| Box::new(YieldingWriter(real)) as _);
        }
        let meters = placement.members.iter().map(|member| member.meter.clone());
        Rc::new(YieldingHost(host, meters.collect()))
    })
}

fn wait() {
    let world = world();
    if !world.give_turns() {
        world.pass(millis(5));
    }
}

struct YieldingHost(Rc<dyn Host>, Vec<Arc<OperatorMeter>>);

impl Drop for YieldingHost {
    fn drop(&mut self) {
        if self.1.iter().any(|meter| meter.state_disk_reads.get() > 0) {
            world().note("key read from disk", "");
        }
    }
}

impl Host for YieldingHost {
    fn wall_millis(&self) -> i64 {
        self.0.wall_millis()
    }

    fn uptime(&self) -> Duration {
        self.0.uptime()
    }

    fn waker(&self) -> &Waker {
        self.0.waker()
    }

    fn wait(&self) {
        wait();
    }

    fn has_mail(&self) -> bool {
        self.0.has_mail()
    }

    /// Operators take no time here, and must yield at every point at which they can.
    fn is_slice_over(&self) -> bool {
        self.0.is_slice_over() || world().chance(0.3)
    }

    fn overdue_barrier(&self) -> u64 {
        self.0.overdue_barrier()
    }

    fn request_probe(&self) -> u64 {
        self.0.request_probe()
    }

    fn tell_siblings(&self, status: ReaderStatus) {
        self.0.tell_siblings(status);
    }
}

struct YieldingWriter(Box<dyn Writer>);

impl Writer for YieldingWriter {
    fn channels(&self) -> usize {
        self.0.channels()
    }

    fn batch_size(&self, channel: usize) -> usize {
        self.0.batch_size(channel)
    }

    fn write(&mut self, to: usize, batch: &mut BoxBatch, bytes: usize, origin: Instant) -> Room {
        self.0.write(to, batch, bytes, origin)
    }

    fn broadcast(&mut self, marker: Marker) {
        self.0.broadcast(marker);
    }

    /// The reader may be in a turn further out, and unable to make room. So the channel overfills.
    fn wait(&mut self, _: usize) -> Room {
        world().give_turns();
        Room::Free
    }

    fn flush(&mut self) {
        self.0.flush();
    }
}
