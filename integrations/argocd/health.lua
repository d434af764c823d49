-- Argo CD's health of an object of any of the four kinds, which it passes as `obj`.
local status = obj.status or {}
if status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Waiting for the operator to see this generation" }
end

local function health(verdict, condition)
  return { status = verdict, message = condition.reason .. ": " .. condition.message }
end

local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  if condition.reason == "Suspended" or condition.reason == "AwaitingPromotion" then
    return health("Suspended", condition)
  end
  conditions[condition.type] = condition
end

local ready, stalled = conditions.Ready, conditions.Stalled
if stalled and stalled.status == "True" then
  return health("Degraded", stalled)
elseif not ready then
  return { status = "Progressing", message = "Waiting for the operator to report" }
elseif ready.status == "True" then
  return health("Healthy", ready)
end
return health("Progressing", ready)
