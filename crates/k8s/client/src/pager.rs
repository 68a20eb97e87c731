//! The addresses of the pages of a list. Callers fetch the pages, each under its own limits.

/// The server pointed to the page that it had just sent, so the rest of the list cannot be read.
#[derive(Debug, thiserror::Error)]
#[error("the API server repeats a page of the list")]
pub struct RepeatedPage;

/// A position in a list. Fetch [`Self::next_uri`], pass the page's `metadata.continue` to
/// [`Self::advance`], and repeat.
pub struct Pager {
    first_uri: String,
    /// Empty before the first page, and `None` after the last.
    token: Option<String>,
}

impl Pager {
    /// Starts at the first page of `uri`. Its selectors are kept, and its own paging or watch is dropped.
    pub fn new(uri: &str, page_size: usize) -> Self {
        let (path, query) = uri.split_once('?').unwrap_or((uri, ""));
        let kept = form_urlencoded::parse(query.as_bytes())
            .filter(|(name, _)| !matches!(&**name, "limit" | "continue" | "watch"));
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(kept).append_pair("limit", &page_size.to_string());
        Self { first_uri: format!("{path}?{}", query.finish()), token: Some(String::new()) }
    }

    /// The address of the next page, or `None` once the list has ended.
    pub fn next_uri(&self) -> Option<String> {
        Some(match self.token.as_deref()? {
            "" => self.first_uri.clone(),
            token => format!("{}&{}", self.first_uri, encode_query(&[("continue", token)])),
        })
    }

    /// Moves past a page, given its continue token. An empty token ends the list.
    pub fn advance(&mut self, token: &str) -> Result<(), RepeatedPage> {
        let next = (!token.is_empty()).then(|| token.to_owned());
        if next.is_some() && next == self.token {
            return Err(RepeatedPage);
        }
        self.token = next;
        Ok(())
    }
}

pub fn encode_query(pairs: &[(&str, &str)]) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_by_its_own_limit_until_the_token_is_empty() {
        let mut pager = Pager::new("/a?limit=5&labelSelector=x%3Dy&watch=1", 500);
        assert_eq!(pager.next_uri().unwrap(), "/a?labelSelector=x%3Dy&limit=500");
        pager.advance("t+").unwrap();
        assert_eq!(pager.next_uri().unwrap(), "/a?labelSelector=x%3Dy&limit=500&continue=t%2B");
        assert!(pager.advance("t+").is_err(), "a part of a list must not pass for the whole");
        pager.advance("").unwrap();
        assert_eq!(pager.next_uri(), None);
    }
}
