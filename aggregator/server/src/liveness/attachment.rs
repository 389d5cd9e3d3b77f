//! Attaches an agent to its node, and hears its heartbeats.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use muster_fleet::commands::attach::{Claim, Verdict};
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Cause, Origin};
use muster_fleet::{Caller, Draft};
use muster_liveness::{Dismissal, Stream, Timing};
use muster_model::Name;
use tokio::time::timeout;

use super::Liveness;

/// What the agent is to be told.
pub struct Accepted {
    pub epoch: u64,
    pub digests: BTreeMap<String, Vec<u8>>,
    pub timing: Timing,
}

/// Dropping it closes the stream.
pub struct OpenStream {
    liveness: Arc<Liveness>,
    name: Name,
    stream: Stream,
}

impl Liveness {
    /// Whether an agent that attaches now must wait for its turn.
    pub fn has_a_line(&self) -> bool {
        self.admission.has_a_line()
    }

    pub async fn attach(
        self: &Arc<Self>,
        caller: Caller,
        mut claim: Box<Claim>,
    ) -> Result<(OpenStream, Accepted)> {
        let name = claim.name.clone();
        let holder = self.view.read().attachments.get(&name).cloned();
        let is_holder = holder.is_some_and(|it| it.fingerprint == claim.attachment.fingerprint);
        let (stream, timing) = self.tracking.with(|tracker, now| {
            claim.closed_epoch = tracker.closed_epoch(&name);
            (tracker.hello(&name, is_holder, now), tracker.timing())
        });
        let Ok(mut stream) = stream else {
            return Err(Error::AlreadyExists(format!(
                "another agent on this machine, or on an exact clone of it, is attached as {name}; \
                 stop one of them, or give it another --name"
            )));
        };
        let Verdict::Attached { epoch, digests } = self.commit(caller, claim, timing).await? else {
            return Err(Error::AlreadyExists(format!(
                "another machine holds the name {name}; give this one its own host name or --name, \
                 or if it replaces the other, have an admin run `muster handover {name}`"
            )));
        };
        // The state's own copy of the name, so that the stream's costs no memory.
        let name =
            self.view.read().attachments.get_key_value(&name).map_or(name, |it| it.0.clone());
        self.tracking.with(|tracker, now| tracker.welcome(&name, &mut stream, epoch, now));
        self.last_seen.heard(&name);
        Ok((
            OpenStream { liveness: self.clone(), name, stream },
            Accepted { epoch, digests, timing },
        ))
    }

    /// Tells the tracker if this keeps the agent out. That cannot wait for the outcome, since the
    /// agent may hang up first.
    async fn commit(&self, caller: Caller, claim: Box<Claim>, timing: Timing) -> Result<Verdict> {
        let kept_out = || self.tracking.with(|tracker, now| tracker.kept_out(now));
        let mut commit = pin!(async {
            let _turn = self.admission.turn(Duration::from_millis(timing.longest_queue())).await?;
            let origin = Origin::new(Cause::LIVENESS, caller.actor().as_deref().unwrap_or("agent"));
            let command = move |draft: &mut Draft<'_>| {
                // On the newest state, which the access check may have been a moment behind.
                caller.confirm(draft.state(), draft.now())?;
                claim.decide(draft)
            };
            // Boxed, so that the many agents in line do not each pay for its size.
            Box::pin(self.writer.submit(origin, command)).await
        });
        let outcome = match timeout(Duration::from_millis(timing.slow_welcome()), &mut commit).await
        {
            Ok(outcome) => outcome,
            Err(_) => {
                kept_out();
                commit.await
            }
        };
        if let Err(Error::Overloaded | Error::Unavailable(_)) = outcome {
            kept_out();
        }
        outcome
    }
}

impl OpenStream {
    /// An error ends the stream.
    pub fn heartbeat(&mut self) -> Result<()> {
        let Self { liveness, name, stream } = self;
        let heard = liveness.tracking.with(|tracker, now| tracker.heartbeat(name, stream, now));
        heard.inspect(|()| liveness.last_seen.heard(name)).map_err(|dismissal| match dismissal {
            Dismissal::AttachmentOver => {
                Error::Precondition("this attachment is over; attach again".into())
            }
            Dismissal::LeaseLapsed => {
                Error::Unavailable("this aggregator cannot keep up with its database".into())
            }
        })
    }
}

impl Drop for OpenStream {
    fn drop(&mut self) {
        self.liveness.tracking.with(|tracker, _| tracker.closed(&self.name, &self.stream));
    }
}
