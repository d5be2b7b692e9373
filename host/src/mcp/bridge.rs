//! Pushes parked steps to the client as channel events. A step whose event is lost can still be fetched with a tool.

use std::sync::atomic::Ordering;
use std::time::Duration;

use rmcp::model::{CustomNotification, ServerNotification};
use rmcp::{Peer, RoleServer};
use serde_json::{Value, json};

use super::Server;
use super::long_prompt::MAX_INLINE_BYTES;
use crate::base::lock;
use crate::journal::runs::{self, State};
use crate::journal::{RunId, Wait};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

impl Server {
    pub(super) async fn push_parked_steps(self, peer: Peer<RoleServer>) {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            // A call under way may be about to hand the step over itself.
            if self.0.calls_under_way.load(Ordering::Relaxed) > 0 {
                continue;
            }
            for event in
                self.0.channel.take().unwrap_or_default().into_iter().filter_map(|run| self.event(run))
            {
                let event = CustomNotification::new("notifications/claude/channel", Some(event));
                let _ = peer.send_notification(ServerNotification::CustomNotification(event)).await;
            }
        }
    }

    /// The event for the step that `run` waits for. `None` if the run no longer waits for an agent.
    fn event(&self, run: RunId) -> Option<Value> {
        let State::Waiting(Wait::Agent { request, folder }) = runs::summary(&self.0.repo, run).state else {
            return None;
        };
        let (run, step) = (request.run.to_string(), request.step.to_string());
        let content = match lock(&self.0.delivered_steps).contains(&(run.clone(), step.clone())) {
            true => format!(
                "Step {step} of run {run} waits for `agent_submit`. If you have answered it, there is nothing to do."
            ),
            false if request.prompt.len() > MAX_INLINE_BYTES => {
                format!("Step {step} of run {run} waits. Take it with `agent_get`.")
            }
            // The client wraps this in a tag, which a stage's words must not close.
            false => request.prompt.replace("</", "<\u{2215}"),
        };
        let meta = json!({
            "interaction": "agent", "channel": self.0.channel.id, "run": run, "step": step, "stage": request.stage,
            "result_type": request.result_type, "edits": request.edits.to_string(), "folder": folder.to_string_lossy(),
        });
        Some(json!({"content": content, "meta": meta}))
    }
}
