//! An agent: the real reconnect logic, and a model of the calls that it leads to.

use std::time::Duration;

use muster_liveness::{Dismissal, Millis};
use muster_reconnect::{Attempt, Ending, Pace, Reconnect};

use crate::aggregator::AggregatorEvent;
use crate::logic::{Logic, Node, Process};
use crate::world::{Event, World};

/// One `Attach` call, by its place in the list of them all.
pub type Call = usize;

pub struct CallState<S> {
    pub node: Node,
    pub host: usize,
    /// The one that accepted the connection.
    pub process: Option<Process>,
    /// The aggregator's side, from the hello until it closes.
    pub stream: Option<S>,
    /// When the agent sent its latest message. It sends no other until that is answered.
    pub sent_at: Millis,
    pub is_welcomed: bool,
    welcome_within: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    Welcome,
    Heartbeat,
    AlreadyAttached,
    AttachAgain,
    Unavailable,
}

impl From<Dismissal> for Answer {
    fn from(dismissal: Dismissal) -> Self {
        match dismissal {
            Dismissal::AttachmentOver => Self::AttachAgain,
            Dismissal::LeaseLapsed => Self::Unavailable,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AgentEvent {
    Dial,
    Beat,
    Answer(Answer),
    Deadline,
}

#[derive(Default)]
pub struct Agent {
    /// Absent while it does not run.
    reconnect: Option<Reconnect>,
    call: Option<Call>,
    attached_at: Option<Millis>,
    pace: Pace,
    next_beat: Millis,
    deadline: Option<Millis>,
    pub down_until: Millis,
    /// When this run of it was first welcomed, and so learnt the grace.
    pub informed_at: Option<Millis>,
    /// When it sent the latest hello or heartbeat that an aggregator accepted.
    pub answered_at: Millis,
}

fn millis(length: Duration) -> Millis {
    length.as_millis() as Millis
}

impl<L: Logic> World<'_, L> {
    pub fn start_agent(&mut self, node: Node) {
        if self.agents[node].down_until <= self.now && self.agents[node].reconnect.is_none() {
            let (reconnect, first) = Reconnect::start(self.hosts.len(), self.rng.fork());
            self.agents[node].reconnect = Some(reconnect);
            self.plan(node, first);
        }
    }

    pub fn stop_agent(&mut self, node: Node, until: Millis) {
        let agent = &mut self.agents[node];
        let (call, down_until) = (agent.call, until.max(agent.down_until));
        *agent = Agent { down_until, answered_at: agent.answered_at, ..Agent::default() };
        // A machine that loses power closes nothing.
        if let Some(call) = call.filter(|_| self.rng.bool()) {
            self.send(call, AggregatorEvent::Close(call));
        }
        if down_until < Millis::MAX {
            self.at(down_until, Event::StartAgent(node));
        }
    }

    pub fn agent_event(&mut self, call: Call, event: AgentEvent) {
        let CallState { node, host, welcome_within, .. } = self.calls[call];
        if self.agents[node].call != Some(call) {
            return;
        }
        let cut_until = self.hosts[host].cut_until[node];
        match event {
            AgentEvent::Dial => {
                self.expect_answer(call, welcome_within);
                self.calls[call].process = self.hosts[host].process;
                match self.hosts[host].process {
                    Some(_) => self.send(call, AggregatorEvent::Hello(call)),
                    None => self.answer(call, Answer::Unavailable),
                }
            }
            AgentEvent::Beat => {
                let Pace { heartbeat, reply_within, .. } = self.agents[node].pace;
                self.agents[node].next_beat = self.now + millis(heartbeat);
                self.expect_answer(call, millis(reply_within));
                self.send(call, AggregatorEvent::Heartbeat(call));
            }
            AgentEvent::Answer(answer) => {
                if !self.is_held_up(cut_until, Event::Agent(call, event)) {
                    self.take_answer(call, answer);
                }
            }
            AgentEvent::Deadline if self.agents[node].deadline == Some(self.now) => {
                self.take_answer(call, Answer::Unavailable);
            }
            AgentEvent::Deadline => {}
        }
    }

    pub fn answer(&mut self, call: Call, answer: Answer) {
        self.soon(Event::Agent(call, AgentEvent::Answer(answer)));
    }

    fn take_answer(&mut self, call: Call, answer: Answer) {
        let (node, timing) = (self.calls[call].node, self.schedule.timing);
        let agent = &mut self.agents[node];
        let Some(reconnect) = &mut agent.reconnect else { return };
        agent.deadline = None;
        let held_for = agent.attached_at.map(|at| Duration::from_millis(self.now - at));
        let ending = match (answer, held_for) {
            (Answer::Welcome, _) => {
                let [heartbeat, grace] =
                    [timing.heartbeat, timing.grace].map(Duration::from_millis);
                agent.pace = reconnect.welcomed(heartbeat, Some(grace));
                agent.attached_at = Some(self.now);
                agent.informed_at.get_or_insert(self.now);
                let first = self.now + millis(agent.pace.first_heartbeat);
                return self.at(first, Event::Agent(call, AgentEvent::Beat));
            }
            (Answer::Heartbeat, _) => {
                let next = agent.next_beat.max(self.now);
                return self.at(next, Event::Agent(call, AgentEvent::Beat));
            }
            (Answer::AlreadyAttached, _) => Ending::Refused,
            (_, None) => Ending::Failed,
            (Answer::AttachAgain, Some(held_for)) => Ending::Over { held_for },
            (Answer::Unavailable, Some(held_for)) => Ending::Lost { held_for },
        };
        let next = reconnect.ended(ending);
        self.send(call, AggregatorEvent::Close(call));
        self.plan(node, next);
    }

    fn plan(&mut self, node: Node, Attempt { after, aggregator, welcome_within }: Attempt) {
        let call = self.calls.len();
        self.calls.push(CallState {
            node,
            host: aggregator,
            process: None,
            stream: None,
            sent_at: 0,
            is_welcomed: false,
            welcome_within: millis(welcome_within),
        });
        (self.agents[node].call, self.agents[node].attached_at) = (Some(call), None);
        self.at(self.now + millis(after), Event::Agent(call, AgentEvent::Dial));
    }

    fn expect_answer(&mut self, call: Call, within: Millis) {
        self.calls[call].sent_at = self.now;
        self.agents[self.calls[call].node].deadline = Some(self.now + within);
        self.at(self.now + within, Event::Agent(call, AgentEvent::Deadline));
    }

    fn send(&mut self, call: Call, message: AggregatorEvent) {
        if let Some(process) = self.calls[call].process {
            self.soon(Event::Aggregator(process, message));
        }
    }
}
