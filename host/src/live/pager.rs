//! The one way to list from the API server: page by page, following its continue tokens.

use kube::api::ListParams;
use kube::core::Request;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The page size that kubectl asks for.
pub(crate) const PAGE_SIZE: u32 = 500;

/// A list that is being read.
pub(crate) struct Pager<'a> {
    client: &'a kube::Client,
    collection: Request,
    /// The parameters for the next page, or `None` after the last.
    next: Option<ListParams>,
}

pub(crate) struct Page<T> {
    /// The reply as the server sent it.
    pub(crate) text: String,
    pub(crate) items: Vec<T>,
}

#[derive(Deserialize)]
struct List<T> {
    metadata: ListMetadata,
    items: Option<Vec<T>>,
}

#[derive(Deserialize)]
struct ListMetadata {
    r#continue: Option<String>,
}

impl<'a> Pager<'a> {
    /// Without a `limit` in `parameters`, the server sends the whole list as one page.
    pub(crate) fn new(client: &'a kube::Client, path: String, parameters: ListParams) -> Self {
        Self { client, collection: Request::new(path), next: Some(parameters) }
    }

    /// Returns `None` after the last page. An error ends the list too.
    pub(crate) async fn next_page<T: DeserializeOwned>(&mut self) -> kube::Result<Option<Page<T>>> {
        let Some(parameters) = self.next.take() else { return Ok(None) };
        let request = self.collection.list(&parameters).map_err(kube::Error::BuildRequest)?;
        let text = self.client.request_text(request).await?;
        let list: List<T> = serde_json::from_str(&text).map_err(kube::Error::SerdeError)?;
        if let Some(token) = list.metadata.r#continue
            && !token.is_empty()
        {
            self.next = Some(ListParams { continue_token: Some(token), ..parameters });
        }
        Ok(Some(Page { text, items: list.items.unwrap_or_default() }))
    }

    /// Returns the items of all pages.
    pub(crate) async fn all_items<T: DeserializeOwned>(mut self) -> kube::Result<Vec<T>> {
        let mut items = Vec::new();
        while let Some(page) = self.next_page().await? {
            items.extend(page.items);
        }
        Ok(items)
    }
}
