# Scrape /metrics as the job "deskinlet", with DESKINLET_MONITOR_TOKEN as its bearer token.
# Every process reports the whole installation, hence max and not sum. specs/operations.md explains each code.
groups:
  - name: deskinlet
    rules:
      - alert: DeskinletUnreachable
        expr: absent(up{job="deskinlet"} == 1)
        for: 5m
        labels:
          severity: page
        annotations:
          summary: Deskinlet's web server or its database is down.

      - alert: DeskinletMailIsNotArriving
        expr: max by (code, source) (deskinlet_alert{code=~"sweep-stopped|mail-waiting|mailbox-.*"})
        for: 2m
        labels:
          severity: page
        annotations:
          summary: '{{ $labels.code }} {{ $labels.source }}: run "deskinlet status".'

      - alert: DeskinletNeedsALook
        expr: max by (code, source) (deskinlet_alert{code!~"sweep-stopped|mail-waiting|mailbox-.*"})
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $labels.code }} {{ $labels.source }}: run "deskinlet status".'
