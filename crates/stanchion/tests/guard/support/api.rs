use std::sync::LazyLock;

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// A client with a kept-alive connection, so that no process start between two steps hides a race.
pub struct Api {
    client: kube::Client,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Reply {
    /// 0 if there was no answer.
    pub code: u16,
    pub text: String,
    pub body: Value,
    pub warnings: String,
}

impl Api {
    pub fn from_kubeconfig(path: &std::path::Path) -> Self {
        let (file, options) = (Kubeconfig::read_from(path).unwrap(), KubeConfigOptions::default());
        Self::new(RUNTIME.block_on(kube::Config::from_custom_kubeconfig(file, &options)).unwrap())
    }

    pub fn new(mut config: kube::Config) -> Self {
        let _inside = RUNTIME.enter();
        (config.proxy_url, config.default_retry) = (None, false);
        Self { client: config.try_into().unwrap(), headers: Vec::new() }
    }

    /// Keeps an administrator's rights.
    pub fn impersonating(&self, user: &str, group: &str) -> Self {
        let headers = [
            ("Impersonate-User", user),
            ("Impersonate-Group", group),
            ("Impersonate-Group", "system:masters"),
        ];
        Self {
            client: self.client.clone(),
            headers: headers.map(|(name, value)| (name, value.to_owned())).into(),
        }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { client: self.client.clone(), headers: vec![("Authorization", format!("Bearer {token}"))] }
    }

    /// Has only that user's own rights.
    pub fn acting_as(&self, user: &str) -> Self {
        Self { client: self.client.clone(), headers: vec![("Impersonate-User", user.to_owned())] }
    }

    pub fn send(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> Reply {
        let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header("Content-Type", media);
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value));
        let exchange = async {
            let (head, body) =
                self.client.send(request.body(body.into().into()).unwrap()).await?.into_parts();
            Ok::<_, kube::Error>((head, body.collect_bytes().await?))
        };
        match RUNTIME.block_on(exchange) {
            Ok((head, body)) => Reply {
                code: head.status.as_u16(),
                text: String::from_utf8_lossy(&body).into_owned(),
                body: serde_json::from_slice(&body).unwrap_or_default(),
                warnings: head
                    .headers
                    .get_all("Warning")
                    .iter()
                    .map(|warning| warning.to_str().unwrap())
                    .collect(),
            },
            Err(error) => {
                Reply { code: 0, text: format!("{error:?}"), body: Value::Null, warnings: String::new() }
            }
        }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    pub fn post(&self, path: &str, body: &Value) -> Reply {
        self.send("POST", path, body.to_string())
    }

    pub fn patch(&self, path: &str, body: &Value) -> Reply {
        self.send("PATCH", path, body.to_string())
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "")
    }

    pub fn try_delete(&self, path: &str) -> Reply {
        self.delete(&format!("{path}?dryRun=All"))
    }
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{} {}", self.code, self.text);
        self.body
    }

    /// The guard's own words, once they are known to come with `code`.
    #[track_caller]
    pub fn refusal(&self, code: u16) -> &str {
        let denial =
            self.body["message"].as_str().and_then(|message| message.split_once("denied the request: "));
        assert!(
            self.code == code && denial.is_some(),
            "expected a refusal with {code}: {} {}",
            self.code,
            self.text
        );
        denial.unwrap().1
    }

    #[track_caller]
    pub fn forbidden(&self, opening: &str, naming: &str) {
        let refusal = self.refusal(403);
        assert!(refusal.starts_with(opening) && refusal.contains(naming), "{refusal}");
    }

    /// The API server refused because the guard did not answer.
    #[track_caller]
    pub fn unanswered(&self) {
        assert!(
            self.code == 500 && self.text.contains("failed calling webhook"),
            "{} {}",
            self.code,
            self.text
        );
    }
}
