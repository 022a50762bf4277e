//! Frontends, backends and compute groups.

use jiff::Timestamp;

use super::privileges::{Object, Privilege};
use super::{Context, groups, refused, variables};
use crate::cluster::{Backend, Health, format_time};
use crate::reply::{Error, Reply, Result, Rows};
use crate::sql::{Parser, like};

fn check_reader(cx: &Context) -> Result<()> {
    let schema = Object::Database("information_schema".into());
    let allowed = if cx.engine.is_4() {
        cx.has_on(Privilege::Select, &schema)
    } else {
        cx.has(Privilege::Node)
    };
    if allowed {
        Ok(())
    } else {
        cx.require(Privilege::Admin, "ADMIN/OPERATOR")
    }
}

/// The columns of a listing, without those that the release lacks.
fn columns(cx: &Context, all: &str, not_in_2_0: &[&str], only_in_4: &[&str]) -> String {
    let lacks = |column: &str| {
        (cx.engine.is_2_0() && not_in_2_0.contains(&column))
            || (!cx.engine.is_4() && only_in_4.contains(&column))
    };
    let kept: Vec<_> = all.split(',').filter(|column| !lacks(column)).collect();
    kept.join(",")
}

pub fn show_frontends(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.partial().end()?;
    check_reader(cx)?;
    cx.wait_if_hung(cx.cluster.master)?;
    let all = "Name,Host,EditLogPort,HttpPort,QueryPort,RpcPort,ArrowFlightSqlPort,Role,IsMaster,ClusterId,Join,Alive,\
        ReplayedJournalId,LastStartTime,LastHeartbeat,IsHelper,ErrMsg,Version,CurrentConnected,LiveSince";
    let columns = columns(
        cx,
        all,
        &["ArrowFlightSqlPort", "LastStartTime"],
        &["LiveSince"],
    );
    let frontends = cx
        .cluster
        .frontends
        .iter()
        .enumerate()
        .filter(|(_, frontend)| frontend.member);
    let rows = Rows::by_column(
        &columns,
        frontends,
        |&(index, frontend), column| match column {
            "Name" => format!("fe_{}_{index}", cx.cluster.id),
            "Host" => frontend.address.ip().to_string(),
            "QueryPort" => frontend.address.port().to_string(),
            "HttpPort" => frontend.http_port.to_string(),
            "EditLogPort" | "RpcPort" | "ArrowFlightSqlPort" => "-1".into(),
            "Role" if index == cx.cluster.master => "FOLLOWER".into(),
            "Role" => "OBSERVER".into(),
            "IsMaster" | "IsHelper" => (index == cx.cluster.master).to_string(),
            "ClusterId" => cx.cluster.id.to_string(),
            "Join" => "true".into(),
            // A hung frontend shows as alive, as a real one does until its heartbeats time out.
            "Alive" => (frontend.health != Health::Stopped).to_string(),
            "ReplayedJournalId" => "1".into(),
            "LastStartTime" | "LiveSince" => format_time(frontend.started),
            "LastHeartbeat" => format_time(Timestamp::now()),
            "Version" => variables::build(cx),
            "CurrentConnected" if index == cx.session.frontend => "Yes".into(),
            "CurrentConnected" => "No".into(),
            _ => String::new(),
        },
    );
    rows.into()
}

pub fn show_backends(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.partial().end()?;
    check_reader(cx)?;
    let all = "BackendId,Host,HeartbeatPort,BePort,HttpPort,BrpcPort,ArrowFlightSqlPort,LastStartTime,LastHeartbeat,\
        Alive,SystemDecommissioned,TabletNum,DataUsedCapacity,TrashUsedCapacity,AvailCapacity,TotalCapacity,UsedPct,\
        MaxDiskUsedPct,RemoteUsedCapacity,Tag,ErrMsg,Version,Status,HeartbeatFailureCounter,NodeRole,CpuCores,Memory,\
        LiveSince,RunningTasks";
    let columns = columns(
        cx,
        all,
        &["ArrowFlightSqlPort"],
        &["CpuCores", "Memory", "LiveSince", "RunningTasks"],
    );
    let rows = Rows::by_column(
        &columns,
        &cx.cluster.backends,
        |backend, column| match column {
            "BackendId" => backend.id.to_string(),
            "Host" => backend.host.clone(),
            "HeartbeatPort" => backend.port.to_string(),
            "BePort" | "HttpPort" | "BrpcPort" | "ArrowFlightSqlPort" => "-1".into(),
            "LastStartTime" | "LiveSince" => {
                format_time(cx.cluster.frontends[cx.cluster.master].started)
            }
            "LastHeartbeat" => format_time(Timestamp::now()),
            "Alive" => backend.alive.to_string(),
            "SystemDecommissioned" => "false".into(),
            "Tag" => tag(cx, backend),
            "ErrMsg" => String::new(),
            "Version" => variables::build(cx),
            "Status" => "{}".into(),
            "NodeRole" => "mix".into(),
            "CpuCores" => "1".into(),
            _ => "0".into(),
        },
    );
    rows.into()
}

fn tag(cx: &Context, backend: &Backend) -> String {
    let Backend {
        compute_group,
        compute_group_id,
        ..
    } = backend;
    if cx.cluster.cloud {
        format!(
            r#"{{"compute_group_name" : "{compute_group}", "location" : "default", "compute_group_id" : "{compute_group_id}"}}"#
        )
    } else if let Some(tags) = &backend.group_tags {
        format!(r#"{{"location" : "{compute_group}", "workload_group" : "{tags}"}}"#)
    } else {
        format!(r#"{{"location" : "{compute_group}"}}"#)
    }
}

pub fn show_backend_config(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.partial().expect("LIKE")?;
    let pattern = sql.quoted()?;
    sql.end()?;
    cx.require(Privilege::Admin, "ADMIN")?;
    cx.wait_if_hung(cx.cluster.master)?;
    let mut rows = Vec::new();
    for backend in cx.cluster.live_backends() {
        let mut config = backend.config.clone();
        config.entry("doris_cgroup_cpu_path".into()).or_default();
        config.retain(|key, _| like(&pattern, key));
        if config.is_empty() {
            return Err(Error::declined(format_args!(
                "the backend setting {pattern}"
            )));
        }
        let row = |(key, value)| {
            [
                backend.id.to_string(),
                backend.host.clone(),
                key,
                value,
                "std::string".into(),
                "false".into(),
            ]
        };
        rows.extend(config.into_iter().map(row));
    }
    Rows::new("BackendId,Host,Key,Value,Type,IsMutable", rows).into()
}

/// In cloud mode, the names of the compute groups that the session may use.
fn usable_compute_groups(cx: &Context) -> Vec<String> {
    let mut names: Vec<_> = cx.cluster.compute_groups().into_values().collect();
    names.retain(|name| cx.has_on(Privilege::Usage, &Object::Compute(name.clone())));
    names.sort();
    names
}

/// In cloud mode, the compute group in which the session's queries run. That is the one that the
/// session names, or the user's default if they may use it, or the one that the session has used
/// before, or the first usable one with a live backend.
pub fn current_compute_group(cx: &Context) -> Option<String> {
    if !cx.variable("cloud_cluster").is_empty() {
        return Some(cx.variable("cloud_cluster").into());
    }
    let usable = usable_compute_groups(cx);
    let default = cx
        .doris
        .accounts
        .property(&cx.session.user, "default_compute_group");
    let is_live = |name: &&String| {
        cx.cluster
            .live_backends()
            .any(|backend| backend.compute_group == **name)
    };
    usable
        .iter()
        .find(|name| *name == default)
        .or(cx.session.compute_groups.first())
        .or_else(|| usable.iter().find(is_live))
        .cloned()
}

pub fn show_compute_groups(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    sql.end()?;
    if !cx.cluster.cloud {
        cx.require(Privilege::Admin, "ADMIN")?;
        refuse!("Command only support in cloud mode.");
    }
    let accounts = &cx.doris.accounts;
    let current = current_compute_group(cx);
    let columns = "Name,IsCurrent,Users,BackendNum,SubComputeGroups,Policy,Properties";
    let rows = Rows::by_column(
        columns,
        usable_compute_groups(cx),
        |name, column| match column {
            "Name" => name.clone(),
            "IsCurrent" => (current.as_ref() == Some(name)).to_string().to_uppercase(),
            "Users" => {
                let users = accounts
                    .users
                    .keys()
                    .filter(|user| accounts.property(user, "default_compute_group") == name);
                users.cloned().collect::<Vec<_>>().join(", ")
            }
            "BackendNum" => cx
                .cluster
                .backends
                .iter()
                .filter(|backend| backend.compute_group == *name)
                .count()
                .to_string(),
            _ => String::new(),
        },
    );
    rows.into()
}

/// Adds or drops backends. A new backend is alive at once, and a compute group exists for as long
/// as it has a backend.
pub fn alter_system(cx: &mut Context, sql: &mut Parser) -> Result<Reply> {
    let verb = sql
        .partial()
        .one_of(&["ADD BACKEND", "DROPP BACKEND", "DROP BACKEND"])?;
    let addresses = sql.separated(",", Parser::quoted)?;
    let properties = cx.folded_properties(sql)?;
    sql.end()?;
    cx.require(Privilege::Node, "NODE")?;
    let tag = properties.get(if cx.cluster.cloud {
        "tag.compute_group_name"
    } else {
        "tag.location"
    });
    let compute_group = tag.map_or(cx.cluster.default_compute_group(), String::as_str);
    if verb == "ADD BACKEND" && !cx.engine.is_word(compute_group, "_") {
        refuse!("Invalid tag value format: {compute_group}");
    }
    if verb == "DROP BACKEND" && !cx.cluster.cloud {
        refuse!("It is highly NOT RECOMMENDED to use DROP BACKEND stmt.");
    }
    for address in &addresses {
        if verb == "ADD BACKEND" {
            cx.cluster
                .add_backend_at(address, compute_group)
                .map_err(refused)?;
            if let Some(added) = cx.cluster.backends.last_mut() {
                added.group_tags = properties.get("tag.workload_group").cloned();
            }
        } else {
            cx.cluster.drop_backend_at(address).map_err(refused)?;
        }
        if cx.engine.is_4() {
            groups::sync_normal_groups(&mut cx.doris.groups, cx.cluster);
        }
    }
    Ok(Reply::Done)
}
