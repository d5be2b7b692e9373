//! Running a tool's command line, and shaping what it printed for a model.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use super::tools::{CommandLine, Tool};
use super::{Context, Server, from_json, long_prompt};
use crate::base::text::clip;
use crate::base::{Error, IoContext, Result, lock};
use crate::process::{Child, Stream};

const FINDINGS_SHOWN: usize = 50;
const OUTPUT_LINES_SHOWN: usize = 30;

/// Runs its function when dropped, as when the call is abandoned.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Server {
    pub(super) async fn use_tool(&self, tool: Tool, context: &Context) -> Result<Value> {
        let calls = &self.0.calls_under_way;
        calls.fetch_add(1, Ordering::Relaxed);
        let _done = OnDrop(|| _ = calls.fetch_sub(1, Ordering::Relaxed));
        let mut reply = self.run(tool.command_line(&self.0.channel.id)?, context).await?;
        while let Some(answer) = self.put_to_person(&mut reply, context).await? {
            reply = self.run(answer, context).await?;
        }
        if let Some((run, step)) = reply["run"]
            .as_str()
            .zip(reply["waiting"]["step"].as_str())
            .map(|(run, step)| (run.to_owned(), step.to_owned()))
        {
            let mut whole =
                self.run(CommandLine::of(["agent", "get"], [run.as_str(), &step]), context).await?;
            if let Some(fields) = whole.as_object_mut() {
                fields.retain(|key, _| !matches!(key.as_str(), "success" | "error" | "next"));
            }
            long_prompt::move_to_file(&mut whole)?;
            reply["step"] = whole;
            reply["next"] = "agent_submit".into();
            lock(&self.0.delivered_steps).insert((run, step));
        }
        if !matches!(tool, Tool::AgentList {})
            && let Some(steps) = reply.get_mut("steps").and_then(Value::as_array_mut)
        {
            for step in steps {
                *step = in_brief(step);
            }
        }
        if let Tool::AgentGet { .. } = tool {
            long_prompt::move_to_file(&mut reply)?;
        }
        if let Tool::Status {} = tool {
            reply["channel"] = self.0.channel.id.as_str().into();
        }
        Ok(reply)
    }

    pub(super) async fn run(
        &self,
        CommandLine { args, stdin }: CommandLine,
        context: &Context,
    ) -> Result<Value> {
        let is_abandoned = Arc::new(AtomicBool::new(false));
        let _stop = OnDrop(|| is_abandoned.store(true, Ordering::Relaxed));
        let this = Child::new(std::env::current_exe().or_cannot("find", "stagekeep")?)
            .current_dir(&self.0.repo.root);
        let child = this
            .args(["--json"])
            .args(args)
            .env("STAGEKEEP_SESSION", self.0.channel.id.as_str())
            .stdin(stdin)
            .until(is_abandoned.clone());
        let mut work = tokio::task::spawn_blocking(move || {
            let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
            child.stream(|stream, bytes| {
                if stream == Stream::Stdout { stdout.extend(bytes) } else { stderr.extend(bytes) }
            })?;
            let notes = String::from_utf8_lossy(&stderr);
            let mut reply: Value = serde_json::from_slice(&stdout)
                .map_err(|_| Error::failed(format!("stagekeep gave no result: {}", clip(&notes, 500))))?;
            let notes: Vec<_> = notes.lines().filter_map(|line| line.strip_prefix("note: ")).collect();
            if !notes.is_empty() {
                reply["notes"] = json!(notes);
            }
            Ok(reply)
        });
        let started = std::time::Instant::now();
        loop {
            tokio::select! {
                done = &mut work => return done.map_err(|_| Error::failed("stagekeep crashed; this is a bug"))?,
                () = context.ct.cancelled() => return Err(Error::failed("the call was cancelled; `status` shows the run, which can be resumed")),
                // A client that hears nothing gives up on a call.
                () = tokio::time::sleep(std::time::Duration::from_secs(10)) => if let Some(token) = context.meta.get_progress_token() {
                    let progress = json!({"progressToken": token, "progress": crate::base::now_s(), "message": format!("running for {}s", started.elapsed().as_secs())});
                    let _ = context.peer.notify_progress(from_json(progress)).await;
                },
            }
        }
    }
}

/// A step's report, cut down to what a model needs. `stagekeep log` has the rest.
fn in_brief(step: &Value) -> Value {
    let mut brief = json!({"step": step["step"], "status": step["status"], "reason": step["reason"]});
    let list = |key: &str| step[key].as_array().map_or(&[][..], Vec::as_slice);
    let findings = list("findings");
    let output = if step["status"] == "pass" { &[] } else { list("output") };
    let lists = [
        ("findings", &findings[..findings.len().min(FINDINGS_SHOWN)]),
        ("output", &output[output.len().saturating_sub(OUTPUT_LINES_SHOWN)..]),
    ];
    for (key, items) in lists
        .into_iter()
        .chain(["errors", "decisions", "kept"].map(|key| (key, list(key))))
        .filter(|(_, items)| !items.is_empty())
    {
        brief[key] = items.into();
    }
    brief
}
