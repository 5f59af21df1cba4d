# Suricata with weir on the host's interfaces; see docs/guide/container.md.
services:
  suricata:
    build:
      context: ../..
      dockerfile: dist/container/Containerfile
    image: suricata-weir
    command: ["--af-packet=${INTERFACE:-eth0}"]
    network_mode: host
    restart: unless-stopped
    stop_grace_period: 30s
    security_opt: ["no-new-privileges:true"]
    cap_drop: [ALL]
    cap_add:
      - NET_RAW # capture
      - NET_ADMIN # capture, and attaching bans
      - BPF # loading programs
      - PERFMON # what the verifier allows them
      # For jails, whose worker runs as the user weir:
      # - SETUID
      # - SETGID
      # - CHOWN
      # - KILL
    volumes:
      - /sys/fs/bpf:/bpf # so that bans outlast the container
      - ./weir.yaml:/etc/weir/weir.yaml:ro
      - settings:/etc/suricata
      - rules:/var/lib/suricata
      - logs:/var/log/suricata
      - state:/var/lib/weir

volumes:
  settings:
  rules:
  logs:
  state:
