//! Files, streamed with conditional and range requests: the repository, logs and packages.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Redirect};
use debwright_engine::queries::releases::ReleaseDetail;
use debwright_model::{DistributionName, TargetName};
use debwright_repository::Repository;
use tower_http::services::ServeFile;

use super::access::text;
use super::refusal::{Answer, Refusal};
use super::site::{Shared, find_run};

const TEXT: &str = "text/plain; charset=utf-8";
const DEB: &str = "application/vnd.debian.binary-package";

pub async fn repository(State(site): Shared, Path(path): Path<String>, request: Request) -> Answer {
    let missing = || Refusal::not_found("the repository has no such file");
    let parts = || path.split('/').filter(|part| !part.is_empty());
    // Dots start the lock, unfinished files and `..`.
    let is_distribution = parts().next().is_some_and(|it| it.parse::<DistributionName>().is_ok());
    if is_distribution && parts().count() == 1 {
        return Ok(
            Redirect::temporary(if path.ends_with('/') { "../" } else { "./" }).into_response()
        );
    }
    if !matches!(
        parts().nth(is_distribution.into()),
        Some("dists" | "pool" | "key.asc" | debwright_repository::CHANNEL_LIST)
    ) || parts().any(|part| part.starts_with('.'))
    {
        return Err(missing());
    }
    let real = async |path| tokio::fs::canonicalize(path).await.map_err(|_| missing());
    let root = real(Repository::new(&*site.config).dir().to_owned()).await?;
    let file = real(root.join(parts().collect::<PathBuf>())).await?;
    if !file.starts_with(&root) {
        return Err(missing());
    }
    let name = parts().next_back().unwrap_or_default();
    let kind = match name {
        "key.asc" | debwright_repository::CHANNEL_LIST | "InRelease" | "Release" | "Packages" => {
            TEXT
        }
        _ if name.ends_with(".deb") || name.ends_with(".ddeb") => DEB,
        _ => "application/octet-stream",
    };
    // A cache may keep any of them, but only these never change.
    let lasting = kind == DEB || path.contains("/by-hash/");
    let cache = if lasting { "max-age=86400" } else { "no-cache" };
    let cache = if site.access.is_repository_private() {
        format!("private, {cache}")
    } else {
        cache.to_owned()
    };
    let response = send(file, kind, request, missing).await?;
    Ok(([(header::CACHE_CONTROL, cache)], response).into_response())
}

pub async fn log(State(site): Shared, Path(id): Path<String>, request: Request) -> Answer {
    let find = site.work(move |site, journal| Ok(site.config.state.log(find_run(journal, &id)?.0)));
    send(find.await?, TEXT, request, || Refusal::not_found("no log of this run is kept")).await
}

pub async fn target_log(
    State(site): Shared,
    Path((id, distribution, architecture)): Path<(String, String, String)>,
    request: Request,
) -> Answer {
    let missing = || Refusal::not_found("no log of this target is kept");
    let target: TargetName =
        format!("{distribution}/{architecture}").parse().map_err(|_| missing())?;
    let find = site.work(move |site, journal| {
        Ok(site.config.state.target_log(find_run(journal, &id)?.0, &target))
    });
    send(find.await?, TEXT, request, missing).await
}

pub async fn package(
    State(site): Shared,
    Path((id, name)): Path<(String, String)>,
    request: Request,
) -> Answer {
    let missing = || Refusal::not_found("no such package of this run is kept");
    let find = site.work(move |_, journal| {
        let mut paths = find_run(journal, &id)?.1.packages.into_iter().map(|package| package.path);
        paths.find(|path| path.file_name() == Some(name.as_ref())).ok_or_else(missing)
    });
    send(find.await?, DEB, request, missing).await
}

pub async fn released_package(
    State(site): Shared,
    Path((project, version, name)): Path<(String, String, String)>,
    request: Request,
) -> Answer {
    let missing = || Refusal::not_found("no such package of this release is kept");
    let find = site.work(move |site, journal| {
        let release = ReleaseDetail::named(&site.config, journal, &project, &version)?;
        let mut paths = release.packages.into_iter().map(|package| package.path);
        paths.find(|path| path.file_name() == Some(name.as_ref())).ok_or_else(missing)
    });
    send(find.await?, DEB, request, missing).await
}

async fn send(
    file: PathBuf,
    kind: &'static str,
    mut request: Request,
    missing: impl Fn() -> Refusal,
) -> Answer {
    let found =
        tokio::fs::metadata(&file).await.ok().filter(Metadata::is_file).ok_or_else(missing)?;
    let tag = format!("\"{:x}-{:x}-{:x}\"", found.mtime(), found.mtime_nsec(), found.len());
    let headers = request.headers_mut();
    // `ServeFile` knows neither entity tags nor If-Range, with which apt resumes a download.
    if let Some(known) = text(headers, "if-none-match") {
        if known == "*" || known.contains(&tag) {
            return Ok((StatusCode::NOT_MODIFIED, [(header::ETAG, tag)]).into_response());
        }
        headers.remove(header::IF_MODIFIED_SINCE);
    }
    let date = httpdate::fmt_http_date(found.modified()?.max(std::time::UNIX_EPOCH));
    if text(headers, "if-range").is_some_and(|known| known != tag && known != date) {
        headers.remove(header::RANGE);
    }
    let mut response = ServeFile::new(file).try_call(request).await?.map(Body::new);
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(kind));
    Ok(([(header::ETAG, tag)], response).into_response())
}
