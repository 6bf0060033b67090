"""`vigil serve`: the portal, the delivery of alerts and the watcher, under one command.

    this process    portal (uvicorn), `alert_dispatcher`, `jobs` (checks, reminders), `supervisor`
    its child       `watcher`: polls the registry, and runs the audits or hands them to workers

An audit can fill a core or run out of memory, which is why it is kept out of the process that serves and alerts.
"""
