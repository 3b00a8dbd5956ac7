//! Events, and their way to webhooks, chats and mailboxes.
