//! Reads a push config in the JSON of A2A 1.0 or 0.3.

use serde_json::{Map, Value};

use crate::config::{ConfigError, PushConfig};

impl PushConfig {
    /// The largest config, as JSON.
    pub const MAX_JSON_BYTES: usize = 128 << 10;

    /// Reads 1.0's flat config, or 0.3's with or without its `pushNotificationConfig` wrapper.
    /// Unknown fields are ignored, and an empty string is an absent one, as in ProtoJSON.
    pub fn from_json(json: &[u8]) -> Result<Self, ConfigError> {
        if json.len() > Self::MAX_JSON_BYTES {
            return Err(ConfigError::TooLong(
                "the push config",
                Self::MAX_JSON_BYTES,
            ));
        }
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let json: Value = serde_json::from_slice(json).map_err(ConfigError::NotJson)?;
        let outer = Object(
            json.as_object()
                .ok_or(ConfigError::Shape("url", "a field of a JSON object"))?,
        );
        let inner = outer.object("pushNotificationConfig")?.unwrap_or(outer);

        let url = inner
            .text("url")?
            .ok_or(ConfigError::Shape("url", "given"))?;
        let mut config = Self::new(url)?;
        if let Some(id) = inner.text("id")? {
            config = config.with_id(id)?;
        }
        if let Some(task_id) = outer.text("taskId")? {
            config = config.with_task_id(task_id)?;
        }
        if let Some(token) = inner.text("token")? {
            config = config.with_token(token)?;
        }
        if let Some(authentication) = inner.object("authentication")? {
            let credentials = authentication.text("credentials")?;
            match (authentication.scheme(credentials.is_some())?, credentials) {
                (Some(scheme), _) => config = config.with_authentication(scheme, credentials)?,
                (None, Some(_)) => return Err(ConfigError::Scheme),
                (None, None) => {}
            }
        }
        Ok(config)
    }
}

#[derive(Clone, Copy)]
struct Object<'a>(&'a Map<String, Value>);

impl<'a> Object<'a> {
    /// The field `name`, in camel or snake case and whatever its capitals.
    fn get(self, name: &'static str) -> Result<Option<&'a Value>, ConfigError> {
        let is_named = |key: &str| key.trim().replace('_', "").eq_ignore_ascii_case(name);
        let mut found = self
            .0
            .iter()
            .filter(|(key, value)| is_named(key) && !value.is_null());
        match (found.next(), found.next()) {
            (first, None) => Ok(first.map(|(_, value)| value)),
            _ => Err(ConfigError::Repeated(name)),
        }
    }

    fn text(self, name: &'static str) -> Result<Option<&'a str>, ConfigError> {
        let text = self
            .get(name)?
            .map(|value| value.as_str().ok_or(ConfigError::Shape(name, "a string")));
        Ok(text.transpose()?.filter(|text| !text.is_empty()))
    }

    fn object(self, name: &'static str) -> Result<Option<Self>, ConfigError> {
        let object = |value: &'a Value| {
            value
                .as_object()
                .map(Self)
                .ok_or(ConfigError::Shape(name, "an object"))
        };
        self.get(name)?.map(object).transpose()
    }

    /// 1.0's `scheme`, or the first of 0.3's `schemes` that can be served.
    fn scheme(self, has_credentials: bool) -> Result<Option<&'a str>, ConfigError> {
        let Some(schemes) = self.get("schemes")? else {
            return self.text("scheme");
        };
        let schemes = schemes
            .as_array()
            .and_then(|list| list.iter().map(Value::as_str).collect());
        let schemes: Vec<&str> =
            schemes.ok_or(ConfigError::Shape("schemes", "a list of strings"))?;
        let usable = schemes
            .iter()
            .find(|scheme| has_credentials || scheme.eq_ignore_ascii_case("bearer"));
        Ok(self.text("scheme")?.or(usable.or(schemes.first()).copied()))
    }
}
