---
- name: Install the updates
  become: "{{ rke2_rolling_restart_become }}"
  when: not ansible_check_mode and noderoll_others is truthy
  vars:
    noderoll_updates: >-
      {{ noderoll_rehearsal.stdout | regex_findall('^Inst ([^ ]+) [^(]', multiline=true) if noderoll_rehearsal.stdout is defined
         else _rke2_rolling_restart_inspected.updates.packages }}
    noderoll_others: "{{ noderoll_updates | reject('match', noderoll_own_pattern) | unique | list }}"
    noderoll_takes_all: "{{ noderoll_updates | select('match', noderoll_own_pattern) | list is falsy }}"
  block:
    - name: Ask apt again, whose lists may have been refreshed since  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [apt-get, --simulate, dist-upgrade]
      changed_when: false
      register: noderoll_rehearsal
      when: noderoll_package_manager == 'apt'

    # apt cannot be told to pass over a package for one call, so then it is given the others by name.
    - name: Install them with apt
      ansible.builtin.apt:
        upgrade: "{{ 'dist' if noderoll_takes_all else omit }}"
        name: "{{ omit if noderoll_takes_all else noderoll_others }}"
        state: "{{ 'present' if noderoll_takes_all else 'latest' }}"
        lock_timeout: 300
      environment:
        # Ubuntu's needrestart would restart the node's service before the last check.
        NEEDRESTART_MODE: l
      no_log: true
      when: noderoll_package_manager == 'apt'

    # The module dnf needs the system's own Python, which on RHEL 8 is too old for Ansible, and zypper has no module.
    - name: Install them with dnf or zypper
      ansible.builtin.command:
        argv: "{{ noderoll_commands[noderoll_package_manager] }}"
      vars:
        noderoll_commands:
          # Without the --setopt, dnf would pass over a repository that it cannot reach, and succeed.
          dnf: [dnf, --assumeyes, --setopt=*.skip_if_unavailable=false, upgrade, "--exclude={{ noderoll_own_packages | join('*,') }}*"]
          zypper: "{{ ['zypper', '--non-interactive', 'update', '--'] + noderoll_others }}"
      environment:
        ZYPP_LOCK_TIMEOUT: "300"
      register: noderoll_installed
      changed_when: true
      no_log: true
      # 102 asks for a reboot.
      failed_when: noderoll_installed.rc | default(1) not in [0, 102]
      # 103 says that zypper has upgraded itself, and must run again.
      until: noderoll_installed.rc | default(1) != 103
      retries: 2
      delay: 0
      when: noderoll_package_manager != 'apt'
  rescue:
    # The tasks above log nothing, since a repository's login, path and query may each hold a token.
    - name: Fail, since they were not installed
      ansible.builtin.fail:
        msg: "{{ noderoll_package_manager }} failed: {{ noderoll_without_tokens[-250:] }}"
      vars:
        noderoll_outputs: "{{ ['stderr', 'msg'] if noderoll_package_manager == 'apt' else ['stderr', 'stdout', 'msg'] }}"
        noderoll_said: "{{ noderoll_outputs | select('in', ansible_failed_result) | map('extract', ansible_failed_result) | select | first }}"
        noderoll_without_tokens: '{{ noderoll_said | regex_replace("://(?:\S*@)?([^/?\s]*)\S*", "://\g<1>/********") }}'
