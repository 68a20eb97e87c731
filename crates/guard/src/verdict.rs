//! What a guard decides, and how it goes back to the API server.

use serde::Serialize;

use crate::object::Meta;
use crate::review::{Request, Review, ReviewVersion, api_version};

pub enum Verdict {
    Allow,
    Warn(Vec<String>),
    Refuse(Box<Refusal>),
}

pub struct Refusal {
    pub cause: Cause,
    /// Its first line goes to Events, logs and the audit log, so holds no value from the object.
    pub message: String,
    pub subject: Option<Subject>,
    /// An eviction can ask for a dry run in its body, where the API server does not look for it.
    pub dry_run: bool,
}

/// Why a request is refused. The names are those of Events, metrics and audit annotations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Protected,
    HoldsProtected,
    LookupFailed,
    Undecodable,
    InstallFrozen,
    InstallConflict,
    Frozen,
    InvalidPolicy,
}

/// The object that a refusal is about.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Subject {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl Cause {
    pub fn name(self) -> &'static str {
        match self {
            Self::Protected => "Protected",
            Self::HoldsProtected => "HoldsProtected",
            Self::LookupFailed => "LookupFailed",
            Self::Undecodable => "Undecodable",
            Self::InstallFrozen => "InstallFrozen",
            Self::InstallConflict => "InstallConflict",
            Self::Frozen => "Frozen",
            Self::InvalidPolicy => "InvalidPolicy",
        }
    }

    fn code_and_reason(self) -> (u16, Option<&'static str>) {
        match self {
            // OpenKruise gives no reason.
            Self::Protected | Self::HoldsProtected | Self::LookupFailed => (403, None),
            Self::Undecodable | Self::InstallFrozen | Self::InvalidPolicy => (400, Some("BadRequest")),
            Self::InstallConflict => (409, Some("Conflict")),
            Self::Frozen => (403, Some("Forbidden")),
        }
    }
}

impl Refusal {
    pub fn new(cause: Cause, message: impl Into<String>) -> Box<Self> {
        Box::new(Self { cause, message: message.into(), subject: None, dry_run: false })
    }

    pub fn about(mut self: Box<Self>, subject: Subject) -> Box<Self> {
        self.subject = Some(subject);
        self
    }

    pub fn summary(&self) -> &str {
        match self.cause {
            // A decoder quotes what it stumbles on.
            Cause::Undecodable => "the object could not be decoded",
            _ => self.message.split('\n').next().unwrap_or_default().trim_end(),
        }
    }
}

impl Subject {
    pub fn new(api_version: &str, kind: &str, meta: &Meta) -> Self {
        let (namespace, name, uid) = (meta.namespace.clone(), meta.name.clone(), meta.uid.clone());
        Self { api_version: api_version.to_owned(), kind: kind.to_owned(), namespace, name, uid }
    }

    /// Only a forged review has names this long.
    pub fn is_plausible(&self) -> bool {
        [&self.api_version, &self.kind, &self.namespace, &self.name, &self.uid]
            .iter()
            .all(|part| part.len() <= 1024)
    }

    pub fn of<O, Old>(request: &Request<O, Old>, meta: &Meta) -> Self {
        Self::new(&api_version(&request.resource.group, &request.resource.version), &request.kind.kind, meta)
    }
}

/// `Ok` lets a request pass.
pub type Check = Result<(), Box<Refusal>>;

impl From<Check> for Verdict {
    fn from(check: Check) -> Self {
        check.map_or_else(Self::Refuse, |()| Self::Allow)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer<'a> {
    api_version: ReviewVersion,
    kind: &'static str,
    pub response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warnings: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    audit_annotations: Option<Audit<'a>>,
}

#[derive(Serialize)]
struct Status<'a> {
    status: &'static str,
    code: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    message: &'a str,
}

#[derive(Serialize)]
struct Audit<'a> {
    refused: &'static str,
    message: &'a str,
}

impl Verdict {
    pub fn refuse(cause: Cause, message: impl Into<String>) -> Self {
        Self::Refuse(Refusal::new(cause, message))
    }

    pub fn is_dry_run<O, Old>(&self, request: &Request<O, Old>) -> bool {
        request.dry_run || matches!(self, Self::Refuse(refusal) if refusal.dry_run)
    }

    pub fn answer<'a, O, Old>(&'a self, review: &'a Review<O, Old>) -> Answer<'a> {
        let uid = &review.request.uid;
        let mut response =
            Response { uid, allowed: true, status: None, warnings: None, audit_annotations: None };
        match self {
            Self::Allow => {}
            Self::Warn(warnings) => response.warnings = Some(warnings),
            Self::Refuse(refusal) => {
                let (code, reason) = refusal.cause.code_and_reason();
                response.allowed = false;
                response.status = Some(Status { status: "Failure", code, reason, message: &refusal.message });
                response.audit_annotations = (!self.is_dry_run(&review.request))
                    .then(|| Audit { refused: refusal.cause.name(), message: refusal.summary() });
            }
        }
        Answer { api_version: review.api_version, kind: "AdmissionReview", response }
    }
}
