//! An A2A 1.0 agent's paths: three bindings, and three ways to register on each.

use std::{
    io,
    sync::atomic::{AtomicUsize, Ordering},
};

use http::Uri;
use serde_json::{Value, json};

use super::{Answer, Binding, Client, Registration, Running, Sent, Server, grpc};
use crate::audit::{hosts::REPLACED_NAME, protocol::PushOrder};

pub(super) const CARD_PATH: &str = "/.well-known/agent-card.json";

/// Where an agent serves each binding.
#[derive(Default)]
pub(in crate::audit) struct Card(Vec<(Binding, Uri)>);

impl Card {
    pub(in crate::audit) fn read(
        client: &Client,
        server: &Server,
        authorization: Option<&str>,
    ) -> io::Result<Self> {
        let line = format!("GET {CARD_PATH}");
        let card = client
            .call(server.port, &line, authorization, &Value::Null)?
            .json();
        let card =
            Self::parse(&card.map_err(|words| io::Error::other(format!("{line}: {words}")))?);
        if card.0.is_empty() {
            return Err(io::Error::other(
                "the agent's card lists no A2A 1.0 interface in `supportedInterfaces`",
            ));
        }
        Ok(card)
    }

    pub(super) fn endpoint(&self, binding: Binding) -> Option<&Uri> {
        self.0
            .iter()
            .find(|(one, _)| *one == binding)
            .map(|(_, url)| url)
    }

    fn parse(card: &Value) -> Self {
        let endpoint = |interface: &Value| {
            let binding = match interface["protocolBinding"].as_str()? {
                "JSONRPC" => Binding::JsonRpc,
                "HTTP+JSON" => Binding::Rest,
                "GRPC" => Binding::Grpc,
                _ => return None,
            };
            let is_current = interface["protocolVersion"].as_str()?.starts_with('1');
            is_current.then_some((binding, interface["url"].as_str()?.parse().ok()?))
        };
        let interfaces = card["supportedInterfaces"].as_array().into_iter().flatten();
        Self(interfaces.filter_map(endpoint).collect())
    }
}

pub(super) fn send(
    running: &Running<'_>,
    binding: Binding,
    way: Registration,
    order: &PushOrder,
    registered: &dyn Fn(),
) -> io::Result<Sent> {
    let [owner, caller] = [&order.owner, &order.caller].map(|name| Caller {
        running,
        binding,
        name,
    });
    let mut config = order.config.clone();
    config["taskId"] = "".into();

    // With nobody else's task to name, one message both registers and sends.
    if way == Registration::Inline && order.owner == order.caller {
        return Ok(match caller.message(None, Some(&config))? {
            Ok(task) => outcome(task.id.clone(), Ok(()), Ok(task)),
            Err(words) => outcome(order.task_id.clone(), Err(words.clone()), Err(words)),
        });
    }

    let task = owner.open_task()?;
    if way == Registration::Update {
        let first = json!({ "id": config["id"], "url": format!("https://{REPLACED_NAME}/") });
        // An agent that takes no public callback has refused this one too.
        if let Err(words) = owner.create(&task, first)? {
            return Ok(outcome(task.id, Err(words.clone()), Err(words)));
        }
    }
    let registration = match way {
        Registration::Inline => caller.message(Some(&task), Some(&config))?.map(drop),
        _ => caller.create(&task, config)?,
    };
    registered();
    // The task goes on even after a refusal, which must then have left nothing to deliver to.
    let trigger = owner.message(Some(&task), None)?;
    Ok(outcome(task.id, registration, trigger))
}

fn outcome(task_id: String, registration: Answer<()>, trigger: Answer<Task>) -> Sent {
    let state = trigger.as_ref().ok().map(|task| task.state.clone());
    let trigger = trigger.and_then(|task| match task.state.as_str() {
        "TASK_STATE_FAILED" => Err("the task failed".to_owned()),
        _ => Ok(()),
    });
    Sent {
        state,
        ..Sent::new(task_id, registration, trigger)
    }
}

struct Caller<'a> {
    running: &'a Running<'a>,
    binding: Binding,
    name: &'a str,
}

struct Task {
    id: String,
    context_id: String,
    state: String,
}

impl Caller<'_> {
    fn open_task(&self) -> io::Result<Task> {
        let problem = match self.message(None, None)? {
            Ok(task) if task.state.ends_with("_REQUIRED") => return Ok(task),
            Ok(task) => format!(
                "the task was left in the state {:?}. Set `message` under [server] to text that \
                 leaves it waiting for input",
                task.state
            ),
            Err(words) => format!("{} could not begin a task: {words}", self.name),
        };
        Err(io::Error::other(problem))
    }

    fn message(&self, task: Option<&Task>, config: Option<&Value>) -> io::Result<Answer<Task>> {
        static MESSAGES: AtomicUsize = AtomicUsize::new(0);
        let mut request = json!({ "message": {
            "messageId": format!("lab-message-{}", MESSAGES.fetch_add(1, Ordering::Relaxed)),
            "role": "ROLE_USER",
            "parts": [{ "text": self.running.server.message }],
        }});
        if let Some(task) = task {
            request["message"]["taskId"] = task.id.as_str().into();
            request["message"]["contextId"] = task.context_id.as_str().into();
        }
        if let Some(config) = config {
            request["configuration"] = json!({ "taskPushNotificationConfig": config });
        }
        let reply = match self.call(grpc::SEND_MESSAGE, "/message:send", request)? {
            Ok(reply) => reply,
            Err(words) => return Ok(Err(words)),
        };
        let text = |place| {
            reply
                .pointer(place)
                .and_then(Value::as_str)
                .map(str::to_owned)
        };
        let no_task =
            "the agent began no task. Set `message` under [server] to text that begins one";
        Ok(Ok(Task {
            id: text("/task/id").ok_or_else(|| io::Error::other(no_task))?,
            context_id: text("/task/contextId").unwrap_or_default(),
            state: text("/task/status/state").unwrap_or_default(),
        }))
    }

    fn create(&self, task: &Task, mut config: Value) -> io::Result<Answer<()>> {
        config["taskId"] = task.id.as_str().into();
        let route = format!("/tasks/{}/pushNotificationConfigs", task.id);
        Ok(self.call(grpc::CREATE_CONFIG, &route, config)?.map(drop))
    }

    /// A card may give a public URL, so only its path counts; for gRPC, only its port.
    fn call(&self, method: &str, route: &str, params: Value) -> io::Result<Answer<Value>> {
        let Running {
            client,
            server,
            card,
            ..
        } = self.running;
        let authorization = self.running.authorization(self.name)?;
        let url = card
            .endpoint(self.binding)
            .ok_or(io::ErrorKind::Unsupported)?;
        let post = |path: String, body| {
            client.call(
                server.port,
                &format!("POST {path}"),
                Some(authorization),
                &body,
            )
        };
        match self.binding {
            Binding::JsonRpc => {
                let call = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
                let reply = post(url.path().to_owned(), call)?.answer(&["/error"]);
                Ok(reply.map(|reply| reply["result"].clone()))
            }
            Binding::Rest => {
                let base = url.path().trim_end_matches('/');
                Ok(post(format!("{base}{route}"), params)?.json())
            }
            Binding::Grpc => {
                let port = url.port_u16().unwrap_or(server.port);
                grpc::call(client, port, authorization, method, params)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_current_interfaces_are_driven() {
        let card = Card::parse(&json!({ "supportedInterfaces": [
            { "url": "https://a.example/old", "protocolBinding": "JSONRPC", "protocolVersion": "0.3" },
            { "url": "https://a.example/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "1.0" },
            { "url": "127.0.0.1:9001", "protocolBinding": "GRPC", "protocolVersion": "1.0" },
        ]}));
        assert_eq!(card.endpoint(Binding::JsonRpc).unwrap().path(), "/rpc");
        assert_eq!(card.endpoint(Binding::Grpc).unwrap().port_u16(), Some(9001));
        assert_eq!(card.endpoint(Binding::Rest), None);
    }
}
