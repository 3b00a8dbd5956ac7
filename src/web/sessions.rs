//! Operators and readers who have signed in. They are kept in memory, so a restart signs everybody out.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use debwright_base::secret::Secret;
use debwright_model::config::http::Login;

pub const LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// For each operator; one more ends their oldest.
const MOST: usize = 20;
/// For all readers together, who share the token.
const MOST_READERS: usize = 2000;

#[derive(Clone)]
pub struct SignedIn {
    /// `None` for a reader, who has given the token.
    pub operator: Option<Login>,
    /// The one that they gave. A new one in the config ends the session.
    pub secret: Secret,
    pub cookie: Secret,
    /// Each form carries it. Another site can make a browser send the cookie, but cannot read this.
    pub form_token: Secret,
    since: Instant,
}

/// Oldest first.
#[derive(Default)]
pub struct Sessions(Mutex<Vec<SignedIn>>);

impl Sessions {
    pub fn start(&self, operator: Option<&Login>, secret: &Secret) -> SignedIn {
        let random = || Secret::new(hex::encode(rand::random::<[u8; 32]>()));
        let session = SignedIn {
            operator: operator.cloned(),
            secret: secret.clone(),
            cookie: random(),
            form_token: random(),
            since: Instant::now(),
        };
        let mut all = self.alive();
        let theirs =
            Vec::from_iter((0..all.len()).filter(|&at| all[at].operator == session.operator));
        if theirs.len() >= if operator.is_some() { MOST } else { MOST_READERS } {
            all.remove(theirs[0]);
        }
        all.push(session.clone());
        session
    }

    pub fn find(&self, is_wanted: impl Fn(&SignedIn) -> bool) -> Option<SignedIn> {
        self.alive().iter().find(|session| is_wanted(session)).cloned()
    }

    pub fn end(&self, is_over: impl Fn(&SignedIn) -> bool) {
        self.alive().retain(|session| !is_over(session));
    }

    fn alive(&self) -> MutexGuard<'_, Vec<SignedIn>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|session| session.since.elapsed() < LIFETIME);
        all
    }
}
