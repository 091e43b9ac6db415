//! Renders each service's init script.

use indexmap::IndexMap;
use serde::Serialize;

use crate::base::error::Result;
use crate::base::template::Renderer;
use crate::base::tree::{Entry, Tree};
use crate::plan::{Init, Plan, Service};

/// A service as templates see it.
#[derive(Clone, Copy, Serialize)]
struct View<'a> {
    #[serde(flatten)]
    service: &'a Service,
    #[serde(flatten)]
    init: &'a Init,
}

pub fn render(plan: &Plan) -> Result<Tree> {
    let views: Vec<View> =
        plan.services.iter().filter_map(|service| Some(View { service, init: service.init.as_ref()? })).collect();
    let mut groups: IndexMap<&str, Vec<View>> = IndexMap::new();
    views.iter().for_each(|view| groups.entry(&view.init.group).or_default().push(*view));

    let mut renderer = Renderer::default();
    renderer.set("plan", plan).set("services", &views).set("groups", &groups);
    let script = |view: &View| {
        let template = &view.init.template;
        let text = renderer.set("service", view).render(&template.file, &template.text)?;
        Ok((view.init.path.clone(), Entry::script(text)))
    };
    views.iter().map(script).collect()
}
