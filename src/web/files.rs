//! Streams the repository, logs and packages, with support for conditional and range requests.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Redirect};
use debwright_engine::queries::releases::ReleaseDetail;
use debwright_model::{DistributionName, TargetName};
use debwright_repository::{CHANNEL_LIST, Repository};
use tower_http::services::ServeFile;

use super::access::header_text;
use super::error::{HttpError, HttpResult};
use super::site::{SiteState, find_run};

const TEXT: &str = "text/plain; charset=utf-8";
const DEB: &str = "application/vnd.debian.binary-package";

/// Serves a file of the APT repository under `/apt/`.
pub async fn repository(
    State(site): SiteState,
    Path(path): Path<String>,
    request: Request,
) -> HttpResult {
    let not_found = || HttpError::not_found("the repository has no such file");
    let parts = || path.split('/').filter(|part| !part.is_empty());

    let has_distribution =
        parts().next().is_some_and(|first| first.parse::<DistributionName>().is_ok());
    if has_distribution && parts().count() == 1 {
        let index = if path.ends_with('/') { "../" } else { "./" };
        return Ok(Redirect::temporary(index).into_response());
    }

    let top_level = parts().nth(usize::from(has_distribution));
    let is_served = matches!(top_level, Some("dists" | "pool" | "key.asc" | CHANNEL_LIST));
    // The lock, unfinished files and `..` all start with a dot.
    let is_hidden = parts().any(|part| part.starts_with('.'));
    if !is_served || is_hidden {
        return Err(not_found());
    }

    let canonicalize = async |path| tokio::fs::canonicalize(path).await.map_err(|_| not_found());
    let root = canonicalize(Repository::new(&*site.config).dir().to_owned()).await?;
    let file = canonicalize(root.join(parts().collect::<PathBuf>())).await?;
    if !file.starts_with(&root) {
        return Err(not_found());
    }

    let name = parts().next_back().unwrap_or_default();
    let content_type = match name {
        "key.asc" | CHANNEL_LIST | "InRelease" | "Release" | "Packages" => TEXT,
        _ if name.ends_with(".deb") || name.ends_with(".ddeb") => DEB,
        _ => "application/octet-stream",
    };
    // A cache may store any file, but only packages and by-hash indexes never change.
    let is_immutable = content_type == DEB || path.contains("/by-hash/");
    let cache = if is_immutable { "max-age=86400" } else { "no-cache" };
    let cache = if site.access.is_repository_private() {
        format!("private, {cache}")
    } else {
        cache.to_owned()
    };
    let response = send_file(file, content_type, request, not_found).await?;
    Ok(([(header::CACHE_CONTROL, cache)], response).into_response())
}

/// Serves a run's log.
pub async fn log(State(site): SiteState, Path(id): Path<String>, request: Request) -> HttpResult {
    let lookup = site
        .with_journal(move |site, journal| Ok(site.config.state.log(find_run(journal, &id)?.0)));
    send_file(lookup.await?, TEXT, request, || HttpError::not_found("no log of this run is kept"))
        .await
}

/// Serves the log of one target of a run.
pub async fn target_log(
    State(site): SiteState,
    Path((id, distribution, architecture)): Path<(String, String, String)>,
    request: Request,
) -> HttpResult {
    let not_found = || HttpError::not_found("no log of this target is kept");
    let target: TargetName =
        format!("{distribution}/{architecture}").parse().map_err(|_| not_found())?;
    let lookup = site.with_journal(move |site, journal| {
        Ok(site.config.state.target_log(find_run(journal, &id)?.0, &target))
    });
    send_file(lookup.await?, TEXT, request, not_found).await
}

/// Serves a package that a run has built.
pub async fn package(
    State(site): SiteState,
    Path((id, name)): Path<(String, String)>,
    request: Request,
) -> HttpResult {
    let not_found = || HttpError::not_found("no such package of this run is kept");
    let lookup = site.with_journal(move |_, journal| {
        let mut paths = find_run(journal, &id)?.1.packages.into_iter().map(|package| package.path);
        paths.find(|path| path.file_name() == Some(name.as_ref())).ok_or_else(not_found)
    });
    send_file(lookup.await?, DEB, request, not_found).await
}

/// Serves a package of a release.
pub async fn released_package(
    State(site): SiteState,
    Path((project, version, name)): Path<(String, String, String)>,
    request: Request,
) -> HttpResult {
    let not_found = || HttpError::not_found("no such package of this release is kept");
    let lookup = site.with_journal(move |site, journal| {
        let release = ReleaseDetail::named(&site.config, journal, &project, &version)?;
        let mut paths = release.packages.into_iter().map(|package| package.path);
        paths.find(|path| path.file_name() == Some(name.as_ref())).ok_or_else(not_found)
    });
    send_file(lookup.await?, DEB, request, not_found).await
}

/// Streams a file, or the part of it that the request asks for.
async fn send_file(
    file: PathBuf,
    content_type: &'static str,
    mut request: Request,
    not_found: impl Fn() -> HttpError,
) -> HttpResult {
    let metadata =
        tokio::fs::metadata(&file).await.ok().filter(Metadata::is_file).ok_or_else(not_found)?;
    let etag =
        format!("\"{:x}-{:x}-{:x}\"", metadata.mtime(), metadata.mtime_nsec(), metadata.len());

    // `ServeFile` supports neither entity tags nor If-Range, which apt uses to resume a download.
    let headers = request.headers_mut();
    if let Some(validator) = header_text(headers, "if-none-match") {
        if validator == "*" || validator.contains(&etag) {
            return Ok((StatusCode::NOT_MODIFIED, [(header::ETAG, etag)]).into_response());
        }
        headers.remove(header::IF_MODIFIED_SINCE);
    }
    let date = httpdate::fmt_http_date(metadata.modified()?.max(UNIX_EPOCH));
    if header_text(headers, "if-range")
        .is_some_and(|validator| validator != etag && validator != date)
    {
        headers.remove(header::RANGE);
    }

    let mut response = ServeFile::new(file).try_call(request).await?.map(Body::new);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    Ok(([(header::ETAG, etag)], response).into_response())
}
