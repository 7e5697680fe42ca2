use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use chainring_checkpoint::*;

use super::Place;
use super::proxy::Fault;
use crate::keyed::{self, Growing};
use crate::support::*;

/// More than one part.
const LARGE: u32 = 9000;

#[test]
#[ignore = "needs MinIO"]
fn each_request_is_repeated_after_any_passing_fault() {
    for fault in (0..5).map(Fault::passing) {
        let (place, mut state, mut failed) = (Place::new(), Growing::default(), BTreeSet::new());
        place.proxy.inject(move |request| {
            let line = request.0.lines().next().unwrap().to_owned();
            if failed.remove(&line) {
                return Fault::None;
            }
            failed.insert(line);
            fault.clone()
        });
        let storage = place.storage(1);
        state.grow().checkpoint(&*storage).unwrap();
        let id = state.shrink().grow_by(LARGE).checkpoint(&*storage).unwrap().metadata().header.id;
        state.assert_is_in(&place.storage(1).latest().unwrap().unwrap());
        assert_eq!(place.stored(), (vec![id], vec![id]));
    }
}

#[test]
#[ignore = "needs MinIO"]
fn an_outage_from_any_request_on_leaves_a_whole_checkpoint_and_no_garbage() {
    let mut before = Growing::default();
    before.grow();
    let mut after = Growing::default();
    after.grow().grow_by(LARGE);
    for first_lost in [Fault::DropRequest, Fault::DropAnswer] {
        for allowed in 0.. {
            let (place, mut count, first_lost) = (Place::without_retries(), 0, first_lost.clone());
            let storage = place.storage(1);
            before.checkpoint(&*storage).unwrap();
            place.proxy.take_seen();
            place.proxy.inject(move |_| {
                count += 1;
                match count - 1 - allowed {
                    ..0 => Fault::None,
                    0 => first_lost.clone(),
                    _ => Fault::DropRequest,
                }
            });
            let has_succeeded = after.checkpoint(&*storage).is_ok();
            place.proxy.heal();

            // As after a kill, another process cleans up.
            let newest = place.storage(1).latest().unwrap().unwrap();
            let (id, files) = (newest.metadata().header.id, newest.metadata().files.len());
            [&before, &after][id as usize - 1].assert_is_in(&newest);
            assert_eq!(place.stored(), (vec![id], vec![id; files]), "after {allowed} requests");
            let large =
                format!("shared/2-{:016x}.state", after.runs[1].slices[0].segment.file().id());
            let has_sent_part = place.proxy.take_seen().iter().any(|it| it.is("PUT", "partNumber"));
            assert!(
                !(has_sent_part && place.prefix.has_upload(&large)),
                "after {allowed} requests"
            );
            if has_succeeded {
                assert!(id == 2 && allowed > 8);
                break;
            }
        }
    }
}

/// Takes checkpoint 1, and fails checkpoint 2 with its swap still on the way.
fn with_held_swap() -> (Place, Arc<dyn Storage>, Growing) {
    let (place, mut state) = (Place::without_retries(), Growing::default());
    let storage = place.storage(1);
    state.grow().checkpoint(&*storage).unwrap();
    place.proxy.inject(|it| if it.is_swap() { Fault::Hold } else { Fault::None });
    Growing::default().grow().checkpoint(&*storage).unwrap_err();
    place.proxy.heal();
    (place, storage, state)
}

#[test]
#[ignore = "needs MinIO"]
fn a_swap_cannot_land_after_recovery_has_chosen() {
    let (place, storage, state) = with_held_swap();
    assert_eq!(latest_id(&*storage), Some(1));
    place.proxy.deliver_held();
    state.assert_is_in(&place.newest());
}

#[test]
#[ignore = "needs MinIO"]
fn recovery_chooses_a_swap_that_has_landed_late() {
    let (place, storage, _) = with_held_swap();
    place.proxy.deliver_held();
    assert_eq!(latest_id(&*storage), Some(2));
    storage.latest().unwrap().unwrap().verify().unwrap();
}

#[test]
#[ignore = "needs MinIO"]
fn a_swap_that_lands_late_costs_the_next_checkpoint_no_file() {
    let (place, storage, state) = with_held_swap();
    place.proxy.deliver_held();
    state.checkpoint(&*storage).unwrap();
    state.assert_is_in(&place.newest());
    assert_eq!(place.stored(), (vec![3], vec![1]));
}

#[test]
#[ignore = "needs MinIO"]
fn an_abandoned_checkpoint_stops_waiting_and_removes_what_it_wrote() {
    let (place, mut state) = (Place::new(), Growing::default());
    let (storage, abandoned) = (place.storage(1), Arc::<AtomicBool>::default());
    let mut pending = storage.begin(header(&*storage), &keyed::job()).unwrap();
    pending.abandon_at(abandoned.clone());
    let large = format!(
        "shared/1-{:016x}.state",
        state.grow_by(LARGE).runs[0].slices[0].segment.file().id()
    );
    place.proxy.inject(move |request| {
        if !request.is("POST", "uploadId") {
            return Fault::None;
        }
        abandoned.store(true, Relaxed);
        Fault::Hang
    });
    assert!(matches!(state.write(&mut pending), Err(Error::Abandoned)));
    drop(pending);
    assert!(!place.prefix.has_upload(&large));
    assert_eq!(place.stored(), (vec![], vec![]));
}
