-- Argo CD's health check for every kind of sluice.dev. Waiting is Progressing; only Stalled is Degraded.
-- A script from argocd-cm has neither the string library nor math.

local status = obj.status or {}

-- The next wave starts 2 s after an edit, when the conditions may still describe the spec before it.
if status.observedGeneration == obj.metadata.generation then
  local verdicts = { Ready = "Healthy", Reconciling = "Progressing", Stalled = "Degraded" }
  -- At most one of the three is true.
  for _, condition in ipairs(status.conditions or {}) do
    if verdicts[condition.type] and condition.status == "True" then
      local detail = condition.message ~= "" and ": " .. condition.message or ""
      return { status = verdicts[condition.type], message = condition.reason .. detail }
    end
  end
end

return { status = "Progressing", message = "Waiting for Sluice to see this spec" }
