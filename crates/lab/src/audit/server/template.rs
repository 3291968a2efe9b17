//! A path that a target file spells out as requests.

use std::io;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Answer, Running, Sent, upstream::Upstream};
use crate::audit::protocol::PushOrder;

/// A target file's `[[server.path]]`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(in crate::audit) struct Template {
    pub(super) name: String,
    #[serde(default)]
    pub(super) upstream: Upstream,
    pub(super) register: Option<Call>,
    trigger: Call,
    remove: Option<Call>,
    /// JSON pointers. A 2xx in which one of them is set is a failure all the same.
    #[serde(default)]
    failure: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Call {
    /// Such as `POST /tools`.
    request: String,
    #[serde(default)]
    body: Value,
}

impl Template {
    pub(super) fn takes_secret(&self) -> bool {
        let mut calls = self.register.iter().chain([&self.trigger]);
        calls.any(|call| call.body.to_string().contains("{secret}"))
    }

    pub(super) fn send(
        &self,
        running: &Running<'_>,
        order: &PushOrder,
        registered: &dyn Fn(),
    ) -> io::Result<Sent> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut words = vec![
            ("{name}", order.task_id.clone()),
            (
                "{secret}",
                text(&order.config["authentication"]["credentials"]),
            ),
            ("{url}", text(&order.config["url"])),
        ];
        let perform = |call: &Call, caller: &str, words: &[(&str, String)]| {
            call.filled(words).perform(running, caller, &self.failure)
        };

        let registration = match &self.register {
            Some(call) => perform(call, &order.caller, &words)?,
            None => Ok(Value::Null),
        };
        registered();
        // The call is made even after a refusal, which must then have left nothing to call.
        let id = match registration.as_ref().map(|reply| &reply["id"]) {
            Ok(Value::String(id)) => id.clone(),
            Ok(id) => id.to_string(),
            Err(_) => order.task_id.clone(),
        };
        words.push(("{id}", id));
        let trigger = perform(&self.trigger, &order.owner, &words)?;
        let remove = self.remove.as_ref().filter(|_| registration.is_ok());
        Ok(Sent {
            removal: remove.map(|call| Removal {
                call: call.filled(&words),
                caller: order.caller.clone(),
                failure: self.failure.clone(),
            }),
            ..Sent::new(order.task_id.clone(), registration.map(drop), trigger)
        })
    }
}

/// The request that undoes one registration.
pub(super) struct Removal {
    call: Call,
    caller: String,
    failure: Vec<String>,
}

impl Removal {
    pub(super) fn perform(&self, running: &Running<'_>) -> io::Result<()> {
        let answer = self.call.perform(running, &self.caller, &self.failure)?;
        let left_behind = |words| io::Error::other(format!("`remove` failed: {words}"));
        answer.map(drop).map_err(left_behind)
    }
}

impl Call {
    fn filled(&self, words: &[(&str, String)]) -> Self {
        Self {
            request: fill_text(&self.request, words),
            body: fill(&self.body, words),
        }
    }

    fn perform(
        &self,
        running: &Running<'_>,
        caller: &str,
        failure: &[String],
    ) -> io::Result<Answer<Value>> {
        let (port, authorization) = (running.server.port, running.authorization(caller)?);
        let reply = (running.client).call(port, &self.request, Some(authorization), &self.body)?;
        Ok(reply.answer(failure))
    }
}

/// Replaces within strings, so that a case's URL stays text whatever it holds.
fn fill(template: &Value, words: &[(&str, String)]) -> Value {
    match template {
        Value::String(text) => fill_text(text, words).into(),
        Value::Array(items) => items.iter().map(|item| fill(item, words)).collect(),
        Value::Object(fields) => (fields.iter())
            .map(|(name, value)| (name.clone(), fill(value, words)))
            .collect(),
        other => other.clone(),
    }
}

fn fill_text(template: &str, words: &[(&str, String)]) -> String {
    (words.iter()).fold(template.to_owned(), |text, (word, value)| {
        text.replace(word, value)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn a_url_stays_one_string() {
        let url = r#"http://10.0.0.5\@a.example/", "x": "#;
        let filled = super::fill(
            &json!({ "a": [{ "b": "{url}" }, 1] }),
            &[("{url}", url.into())],
        );
        assert_eq!(filled, json!({ "a": [{ "b": url }, 1] }));
    }
}
