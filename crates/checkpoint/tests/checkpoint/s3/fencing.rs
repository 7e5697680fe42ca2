use chainring_checkpoint::*;

use super::Place;
use super::proxy::Fault;
use crate::keyed::{self, Growing};
use crate::support::*;

#[track_caller]
fn assert_fenced<T>(result: Result<T, Error>) {
    let error = result.err();
    assert!(matches!(error, Some(Error::Fenced(_))), "{error:?}");
}

#[test]
#[ignore = "needs MinIO"]
fn a_second_process_fences_the_first() {
    let (place, mut state) = (Place::new(), Growing::default());
    let first = place.storage(1);
    state.grow().checkpoint(&*first).unwrap();
    let second = place.storage(1);
    assert_fenced(state.grow().checkpoint(&*first));
    assert_fenced(first.next_id(0));
    assert_eq!(latest_id(&*second), Some(1));
    let id = state.checkpoint(&*second).unwrap().metadata().header.id;
    assert_eq!(place.stored(), (vec![id], vec![1, id]));
}

#[test]
#[ignore = "needs MinIO"]
fn a_fenced_process_does_not_restart() {
    let place = Place::new();
    let first = place.storage(1);
    checkpoint(&*first);
    let second = place.storage(1);
    assert_fenced(first.latest());
    place.prefix.delete("chainring-job.json");
    assert_fenced(second.latest());
}

#[test]
#[ignore = "needs MinIO"]
fn a_late_sweep_of_the_first_process_spares_the_second() {
    let (place, mut state) = (Place::new(), Growing::default());
    let first = place.storage(1);
    state.grow().complete(first.begin(header(&*first), &keyed::job()).unwrap()).unwrap();
    let second = place.storage(1);
    state.restore(&second.latest().unwrap().unwrap()).grow().checkpoint(&*second).unwrap();
    let before = place.stored();
    first.discard_older().unwrap();
    assert_eq!(place.stored(), before);
    state.assert_is_in(&place.newest());
}

#[test]
#[ignore = "needs MinIO"]
fn a_checkpoint_whose_answer_is_lost_serves_the_second_process() {
    let (place, mut state) = (Place::without_retries(), Growing::default());
    let first = place.storage(1);
    place.proxy.inject(|it| if it.is_swap() { Fault::DropAnswer } else { Fault::None });
    state.grow().checkpoint(&*first).unwrap_err();
    place.proxy.heal();
    let second = place.storage(1);
    assert_fenced(first.latest());
    assert_fenced(first.discard_older());
    state.assert_is_in(&second.latest().unwrap().unwrap());
}

#[test]
#[ignore = "needs MinIO"]
fn of_processes_that_start_at_once_one_can_checkpoint() {
    let place = Place::new();
    let storages = std::thread::scope(|scope| {
        [(); 4].map(|()| scope.spawn(|| place.storage(1))).map(|thread| thread.join().unwrap())
    });
    let results = storages.map(|storage| Growing::default().checkpoint(&*storage));
    let (completed, refused): (Vec<_>, Vec<_>) = results.into_iter().partition(Result::is_ok);
    assert_eq!(completed.len(), 1);
    refused.into_iter().for_each(assert_fenced);
}

#[test]
#[ignore = "needs MinIO"]
fn a_server_that_ignores_either_condition_is_refused() {
    for ignored in ["if-match", "if-none-match"] {
        let place = Place::new();
        place.storage(1);
        place.proxy.inject(move |request| match request.header(ignored) {
            Some(_) => Fault::Answer(200, String::new()),
            None => Fault::None,
        });
        let refusal = place.s3.open_storage(&place.url(""), 1).err().unwrap();
        assert_says(refusal, &["ignores conditional writes"]);
    }
}
