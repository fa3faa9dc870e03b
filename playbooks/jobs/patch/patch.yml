---
- name: Install the updates
  become: "{{ rke2_rolling_restart_become }}"
  # The rescue inherits this condition, so it must not depend on a task that may have failed.
  when: not ansible_check_mode
  vars:
    noderoll_updates: "{{ _rke2_rolling_restart_inspected.updates.packages }}"
  block:
    - name: Ask apt what it would change now  # noqa: command-instead-of-module
      ansible.builtin.command:
        argv: [apt-get, --simulate, dist-upgrade]
      changed_when: false
      no_log: true
      register: noderoll_rehearsal
      when: noderoll_package_manager == 'apt' and noderoll_updates is truthy

    # The module dnf needs the system's own Python, which on RHEL 8 is too old for Ansible, and zypper has no module.
    # The error of the module apt quotes the repository's address, and Ansible prints it in spite of no_log.
    - name: Install them
      ansible.builtin.command:
        argv: "{{ noderoll_commands[noderoll_package_manager] }}"
      vars:
        # A config file that was edited is kept.
        noderoll_apt: [apt-get, --yes, -oDpkg::Options::=--force-confdef, -oDpkg::Options::=--force-confold, -oDPkg::Lock::Timeout=300]
        # apt cannot exclude a package, but it neither upgrades nor removes one that is asked for at its installed version.
        noderoll_touched: '(?m)^(?:Inst|Remv) ((?:{{ noderoll_own_packages | join("|") }})\S*) \[(\S+)\]'
        noderoll_kept: "{{ noderoll_rehearsal.stdout | default('') | regex_findall(noderoll_touched) | map('join', '=') | unique | list }}"
        noderoll_commands:
          apt: "{{ noderoll_apt + ['dist-upgrade'] + noderoll_kept }}"
          # Without the --setopt, dnf would pass over a repository that it cannot reach, and succeed.
          dnf: [dnf, --assumeyes, --setopt=*.skip_if_unavailable=false, upgrade, "--exclude={{ noderoll_own_packages | join('*,') }}*"]
          zypper: "{{ ['zypper', '--non-interactive', 'update', '--'] + noderoll_updates }}"
      environment:
        DEBIAN_FRONTEND: noninteractive
        # Ubuntu's needrestart would restart the node's service before the last check.
        NEEDRESTART_MODE: l
        ZYPP_LOCK_TIMEOUT: "300"
      register: noderoll_installed
      changed_when: true
      no_log: true
      # With 102, zypper asks for a reboot.
      failed_when: noderoll_installed.rc | default(1) not in [0, 102]
      # With 103, it has upgraded itself, and must run again.
      until: noderoll_installed.rc | default(1) != 103
      retries: 2
      delay: 0
      when: noderoll_updates is truthy
  rescue:
    # The tasks above log nothing, since a repository's login, path and query may each hold a token. The same is hidden
    # in src/host/updates.rs.
    - name: Say why they were not installed
      vars:
        noderoll_output: "{{ ['stdout', 'stderr'] | select('in', ansible_failed_result) | map('extract', ansible_failed_result) | select | list }}"
        noderoll_lines: >-
          {{ (noderoll_output or [ansible_failed_result.msg]) | map('regex_findall', '[^\r\n]+') | flatten
             | map('regex_replace', noderoll_unclear_host, '://********')
             | map('regex_replace', noderoll_address, noderoll_host_alone)
             | map('regex_replace', noderoll_apt_list, noderoll_list_alone) | list }}
        noderoll_unclear_host: '://\S*[/?]\S*@\S*'
        noderoll_address: '://(?:\S*@)?([^/?\s]*)\S*'
        noderoll_host_alone: '://\g<1>/********'
        noderoll_apt_list: '(/apt/lists/[^_\s]*)_\S*'
        noderoll_list_alone: '\g<1>_********'
      block:
        - name: Show the end of what the package manager printed
          ansible.builtin.debug:
            msg: "{{ noderoll_lines[-40:] }}"

        - name: Fail, since the updates were not installed
          ansible.builtin.fail:
            msg: "{{ noderoll_package_manager }} failed: {{ (noderoll_lines | join(' '))[-250:] }}"
