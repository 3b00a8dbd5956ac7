//! The sessions of operators and readers who have signed in.
//!
//! Sessions are kept in memory, so a restart signs everybody out.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use debwright_base::secret::Secret;
use debwright_model::config::http::Login;
use itertools::Itertools;

/// How long a session lasts after signing in.
pub const LIFETIME: Duration = Duration::from_secs(12 * 3600);
/// A further session ends the operator's oldest session.
const MAX_SESSIONS_PER_OPERATOR: usize = 20;
/// All readers share the token, so they share one limit too.
const MAX_READER_SESSIONS: usize = 2000;

/// The session of someone who has signed in.
#[derive(Clone)]
pub struct SignedIn {
    /// The operator, or `None` for a reader, who signs in with the token.
    pub operator: Option<Login>,
    /// The secret that was used to sign in. Changing it in the config ends the session.
    pub secret: Secret,
    pub cookie: Secret,
    /// Protects against cross-site request forgery: each form includes this token. Another site can
    /// make a browser send the cookie, but cannot read the token.
    pub form_token: Secret,
    started_at: Instant,
}

/// All sessions, oldest first.
#[derive(Default)]
pub struct Sessions(Mutex<Vec<SignedIn>>);

impl Sessions {
    /// Starts a session, and ends the oldest session of the same user if the limit is reached.
    pub fn start(&self, operator: Option<&Login>, secret: &Secret) -> SignedIn {
        let random = || Secret::new(hex::encode(rand::random::<[u8; 32]>()));
        let session = SignedIn {
            operator: operator.cloned(),
            secret: secret.clone(),
            cookie: random(),
            form_token: random(),
            started_at: Instant::now(),
        };
        let limit =
            if operator.is_some() { MAX_SESSIONS_PER_OPERATOR } else { MAX_READER_SESSIONS };

        let mut sessions = self.unexpired();
        let same_user =
            sessions.iter().positions(|other| other.operator == session.operator).collect_vec();
        if same_user.len() >= limit {
            sessions.remove(same_user[0]);
        }
        sessions.push(session.clone());
        session
    }

    /// Returns the oldest session that matches.
    pub fn find(&self, matches: impl Fn(&SignedIn) -> bool) -> Option<SignedIn> {
        self.unexpired().iter().find(|session| matches(session)).cloned()
    }

    /// Ends every session that matches.
    pub fn end(&self, matches: impl Fn(&SignedIn) -> bool) {
        self.unexpired().retain(|session| !matches(session));
    }

    /// Locks the sessions and drops those that have expired.
    fn unexpired(&self) -> MutexGuard<'_, Vec<SignedIn>> {
        let mut sessions = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        sessions.retain(|session| session.started_at.elapsed() < LIFETIME);
        sessions
    }
}
