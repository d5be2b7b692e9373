//! The MCP server. Each tool runs this same program with `--json`. So a tool can do nothing that the CLI can't, and
//! cancelling a call ends only that call's process. No tool takes a flag that gives consent.

mod bridge;
mod call;
mod long_prompt;
mod relay;
mod tools;

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ListToolsResult, PaginatedRequestParams,
    ProtocolVersion, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::base::{Error, Result};
use crate::journal::channel::Channel;
use crate::repo::Repo;

type Context = RequestContext<RoleServer>;

#[derive(Clone)]
struct Server(Arc<Shared>);

struct Shared {
    repo: Repo,
    channel: Channel,
    calls_under_way: AtomicUsize,
    /// The run and step of each prompt that a tool's result has already delivered.
    delivered_steps: Mutex<HashSet<(String, String)>>,
}

/// Serves stdin and stdout until the client closes them.
pub fn serve(repo: Repo) -> Result<()> {
    let failed = |error: &dyn std::fmt::Display| Error::failed(format!("the MCP server stopped: {error}"));
    // `setup` tells the client to open this folder, so it has to exist, also in a clone where `setup` never ran.
    crate::base::files::create_private_dir(&crate::repo::Worktree::parent(&repo)?)?;

    let server = Server(Arc::new(Shared {
        channel: Channel::open(&repo)?,
        repo,
        calls_under_way: AtomicUsize::new(0),
        delivered_steps: Mutex::default(),
    }));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .map_err(|error| failed(&error))?;
    let served = runtime.block_on(async {
        let running = server.clone().serve(rmcp::transport::stdio()).await.map_err(|error| failed(&error))?;
        tokio::spawn(server.push_parked_steps(running.peer().clone()));
        running.waiting().await.map(drop).map_err(|error| failed(&error))
    });
    // Give calls under way a moment to stop their children, but don't wait for stdin.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    served
}

/// Builds one of the protocol's types from the JSON that is sent for it.
fn from_json<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("it is written as the protocol has it")
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        from_json(json!({
            "protocolVersion": ProtocolVersion::V_2025_11_25,
            "capabilities": {"tools": {}, "experimental": {"claude/channel": {}}},
            "serverInfo": {"name": "stagekeep", "version": env!("CARGO_PKG_VERSION")},
            "instructions": include_str!("instructions.md").replace("CHANNEL", self.0.channel.id.as_str()),
        }))
    }

    /// Under a later revision, Claude Code doesn't take a server for a channel.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::known_up_to(&ProtocolVersion::V_2025_11_25).into()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(from_json(json!({"tools": tools::described()})))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = tools::Tool::parse(&request.name, request.arguments.unwrap_or_default())?;
        let reply = match tool {
            Ok(tool) => self.use_tool(tool, &context).await,
            Err(error) => Err(error),
        };
        let reply = reply.unwrap_or_else(|error| json!({"success": false, "error": error}));
        // Some clients show the model only the structured part, and others only the text.
        let result = json!({"content": [{"type": "text", "text": reply.to_string()}], "isError": !reply["error"].is_null(), "structuredContent": reply});
        Ok(from_json::<CallToolResult>(result).into())
    }
}
