//! Lets a timeline's cluster start early, while the timeline before it still runs.

use tokio::sync::watch;

#[derive(Default)]
struct State {
    /// The timeline whose turn it is.
    current: usize,
    /// The last whose cluster may start.
    startable: usize,
    is_over: bool,
}

#[derive(Default)]
pub struct Turns(watch::Sender<State>);

impl Turns {
    /// Waits until this timeline's cluster may start. Returns false if it never will.
    pub async fn await_start(&self, timeline: usize) -> bool {
        self.until(|state| state.startable >= timeline).await
    }

    /// Waits until the timelines before this one are done. Returns false if the run ends with them.
    pub async fn await_turn(&self, timeline: usize) -> bool {
        self.until(|state| state.current == timeline).await
    }

    pub fn is_turn_of(&self, timeline: usize) -> bool {
        self.0.borrow().current == timeline
    }

    pub fn let_next_start(&self) {
        self.0.send_modify(|state| state.startable = state.current + 1);
    }

    pub fn pass(&self) {
        self.0.send_modify(|state| (state.current, state.startable) = (state.current + 1, state.current + 1));
    }

    pub fn end(&self) {
        self.0.send_modify(|state| state.is_over = true);
    }

    async fn until(&self, has_come: impl Fn(&State) -> bool) -> bool {
        self.0.subscribe().wait_for(|state| state.is_over || has_come(state)).await.is_ok_and(|state| !state.is_over)
    }
}
