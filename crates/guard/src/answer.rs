//! A verdict as the API server reads it. Written out, because serde_json looks at every letter of every
//! key and message in turn, which was a tenth of what a refusal adds.

use crate::review::{Review, ReviewVersion};
use crate::verdict::Verdict;

/// With `echo`, the review's own text, the response is added to that.
pub fn answer<O, Old>(review: &Review<O, Old>, verdict: &Verdict, echo: Option<&str>) -> String {
    let opening = match (echo, review.api_version) {
        (Some(text), _) => text.trim_end().strip_suffix('}').unwrap_or_default(),
        (None, ReviewVersion::V1) => r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview""#,
        (None, ReviewVersion::V1beta1) => {
            r#"{"apiVersion":"admission.k8s.io/v1beta1","kind":"AdmissionReview""#
        }
    };
    let mut out = String::with_capacity(opening.len() + 900);
    out.extend([opening, r#","response":{"uid":"#]);
    quote(&mut out, &review.request.uid);
    match verdict {
        Verdict::Allow => out.push_str(r#","allowed":true"#),
        Verdict::Warn(warnings) => {
            out.extend([r#","allowed":true,"warnings":"#, &serde_json::json!(warnings).to_string()]);
        }
        Verdict::Refuse(refusal) => {
            let (code, reason) = refusal.cause.code_and_reason();
            out.extend([r#","allowed":false,"status":{"status":"Failure","code":"#, code]);
            if let Some(reason) = reason {
                out.extend([r#","reason":""#, reason, "\""]);
            }
            out.push_str(r#","message":"#);
            quote(&mut out, &refusal.message);
            if !verdict.is_dry_run(&review.request) {
                out.extend([r#"},"auditAnnotations":{"refused":""#, refusal.cause.name(), r#"","message":"#]);
                quote(&mut out, refusal.summary());
            }
            out.push('}');
        }
    }
    out + "}}"
}

fn quote(out: &mut String, mut text: &str) {
    out.push('"');
    while let Some(at) = crate::skim::special(text.as_bytes(), 0) {
        out.push_str(&text[..at]);
        match text.as_bytes()[at] {
            b'\n' => out.push_str("\\n"),
            b'\t' => out.push_str("\\t"),
            byte => out.push_str(&format!("\\u{byte:04x}")),
        }
        text = &text[at + 1..];
    }
    out.extend([text, "\""]);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::de::IgnoredAny;
    use serde_json::{Value, json};

    use super::*;
    use crate::verdict::Cause;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn any_text_stays_text(text in r#"[a"\\}é\x00-\x20]{0,40}"#, dry_run: bool) {
            let request = json!({"uid": text, "dryRun": dry_run});
            let sent = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
            let written = sent.to_string();
            let review = Review::<IgnoredAny>::decode(&written).unwrap();
            let status = json!({"status": "Failure", "code": 400, "reason": "BadRequest", "message": text});
            let mut refused = json!({"uid": text, "allowed": false, "status": status});
            if !dry_run {
                refused["auditAnnotations"] = json!({"refused": "Undecodable", "message": "the object could not be decoded"});
            }
            for (verdict, response) in [
                (Verdict::Allow, json!({"uid": text, "allowed": true})),
                (Verdict::Warn(vec![text.clone()]), json!({"uid": text, "allowed": true, "warnings": [text]})),
                (Verdict::refuse(Cause::Undecodable, &text), refused),
            ] {
                let read = |echo| serde_json::from_str::<Value>(&answer(&review, &verdict, echo)).unwrap();
                let mut expected = sent.clone();
                expected["response"] = response;
                prop_assert_eq!(&read(Some(written.as_str())), &expected);
                expected.as_object_mut().unwrap().remove("request");
                prop_assert_eq!(read(None), expected);
            }
        }
    }
}
